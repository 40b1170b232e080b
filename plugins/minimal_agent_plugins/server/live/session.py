"""A session that runs by itself, for front ends to post to and follow."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from attrs import evolve

from minimal_agent._agent.session import Session
from minimal_agent._engine.loop.options import RunOptions
from minimal_agent._engine.loop.recovery import unfinished_batch
from minimal_agent._engine.loop.result import AskResult
from minimal_agent._engine.loop.run import Run
from minimal_agent._engine.session.questions import Question
from minimal_agent._model.running import running
from minimal_agent._storage.queue import Origin
from minimal_agent._values.events import Event, Rewound
from minimal_agent._values.messages import ContentPart, Role
from minimal_agent.errors import MinimalAgentError, SessionBusyError, describe_error

from .events import Idle, QuestionClosed, QuestionOpened, Snapshot, TurnFailed
from .feed import Feed

if TYPE_CHECKING:
    from minimal_agent._agent.agent import Agent

    from .host import Host

REOPEN_SECONDS = 30
SETTLE_SECONDS = 5


class LiveSession:
    """Takes one turn at a time from the inbox. It holds the session only while it has work."""

    relayed = False
    """Whether it is opened for each turn, in any process. Then opening and closing it mean nothing to
    its user, and a plugin keeps in the journal whatever the next turn needs.
    """

    def __init__(self, agent: "Agent", session: Session, options: RunOptions, interactive: bool) -> None:
        self.agent = agent._for(session.context)
        self.session = session
        self.options = options
        """For the turns to come."""
        self.last: AskResult | None = None
        self.host: Host | None = None
        self.awaited: set[str] = set()
        """Plugins' work that is under way in it. A host keeps it open meanwhile, also across a restart."""
        self.alarms: dict[str, float] = {}
        """The `time.time()` at which a plugin next needs it to be open, by the plugin's name."""
        self.may_start: Callable[[], bool] = lambda: True
        """Asked before each turn. Call `resume` when the answer has changed."""
        self._scope, self._inbox = session.scope, session.scope.inbox
        self._feed = Feed()
        self._open: dict[str, tuple[Question, asyncio.Future[str | None]]] = {}
        self._driver: asyncio.Task[None] | None = None
        self._failure: Exception | None = None
        self._resuming = self._closing = False
        self._pauses = 0
        self._posts: set[asyncio.Future[None]] = set()
        self._attached = ExitStack()
        self._attached.callback(self._scope.bus.listen(self._feed.add))
        if interactive:
            self._attached.enter_context(self._scope.questions.attach(self._wait_for_answer))
        self._inbox.on_wake = self._wake
        self._scope.live = self

    @property
    def session_id(self) -> str:
        return self.session.session_id

    @property
    def busy(self) -> bool:
        return self._driver is not None

    @property
    def questions(self) -> list[Question]:
        return [question for question, _ in self._open.values()]

    async def post(
        self,
        content: str | Sequence[ContentPart],
        *,
        origin: Origin = "user",
        wake: bool = True,
        id: str | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> str:
        """Queue a message, and return its id once it is on disk. With `wake=False` it is a note for the
        next turn.
        """
        if self._closing:
            raise MinimalAgentError(f"Session {self.session_id} is closed here. Attach to it again.")
        self._posts.add(posted := asyncio.get_running_loop().create_future())
        try:
            return await self._inbox.post(content, origin=origin, wake=wake, id=id, about=about)
        finally:
            self._posts.remove(posted)
            posted.set_result(None)

    async def signal(self, name: str, data: Mapping[str, Any]) -> None:
        """Hand JSON values to the `signalled` steps, in the process that runs the session. Once this
        returns, a crash does not lose it.
        """
        async with self._scope.held():
            await self._tell_steps("signalled", name, data)

    async def refresh(self) -> None:
        """If another process has added to the session and let go of it, tell the subscribers."""
        if self.busy or self._closing or self._scope.writer.halted:
            return
        before = self._scope.log.live.copy()
        with suppress(SessionBusyError):
            async with self._scope.held():
                if self._scope.log.live != before:
                    self._feed.add(self.snapshot())

    async def opened(self) -> None:
        """Called once by a host, when the session is ready to take input."""
        await self._tell_steps("hosted", self)

    async def settled(self) -> None:
        """After a restart, give the turn a moment to get back to its question or to move on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while self._resuming and not self._open and not (self._scope.run and self._scope.run.call_id):
                    await self._feed.changed()

    async def wait(self) -> None:
        """Until there is nothing to do."""
        while self._driver:
            await asyncio.wait([self._driver])

    def resume(self) -> None:
        """Take up what a crash or a shutdown left: an unfinished turn, then the queue."""
        if not self.busy:
            self._resuming = any(item.wake for item in self._inbox.current)
            self._wake()

    async def cancel_message(self, id: str) -> bool:
        """Whether it was still waiting."""
        return await self._inbox.cancel(id)

    async def cancel(self) -> bool:
        """Stop the turn that is running or about to. The queue goes on."""
        run, resuming = self._scope.run, self._resuming
        head = next((item for item in self._inbox.waiting if item.wake), None)
        if (run and run.started) or not (resuming or (self.busy and head)):
            if run:
                await run.stop("cancelled")
            return run is not None
        async with self.paused(), self._scope.held():
            if resuming:
                if batch := unfinished_batch(self.session.context):
                    batch.close("the run was cancelled")
                self._inbox.end_turn()
            elif head:
                await self._inbox.cancel(head.id)
        return True

    async def answer(self, question_id: str, text: str | None) -> bool:
        """False if the question is not open. None declines it."""
        with suppress(TimeoutError):
            # After a restart, the call that asked needs a moment to get back to its question.
            async with asyncio.timeout(REOPEN_SECONDS):
                while (
                    self._resuming
                    and question_id not in self._open
                    and not self._scope.questions.answered(question_id)
                ):
                    await self._feed.changed()
        question, waiting = self._open.get(question_id, (None, None))
        if (
            question is None
            or waiting is None
            or waiting.done()
            or self._scope.questions.answered(question_id)
        ):
            return False
        text = question.checked(text)
        self._scope.questions.keep(question, text)
        try:
            # First, so that nothing is done on an answer that a crash could take off the record.
            await self._scope.flush(durable=True)
        finally:
            if not waiting.done():
                waiting.set_result(text)
        return True

    async def idle(self) -> AskResult | None:
        """Wait for the turns and the background tasks. Returns the last turn's result, or raises its
        error.
        """
        await self.wait()
        while self._scope.tasks.writing and not self._closing:  # one may post its result
            await self._scope.tasks.drain(1)
            await self.wait()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        return self.last

    def snapshot(self) -> Snapshot:
        scope = self._scope
        reply = scope.run.call.reply if scope.run and scope.run.call and scope.run.options.stream else None
        return Snapshot(
            messages=scope.log.live.copy(),
            partial_text=reply.text if reply else "",
            partial_reasoning=reply.reasoning if reply else "",
            queue=self._inbox.waiting,
            questions=self.questions,
            busy=self.busy,
            usage=self.session.usage,
            halted=str(scope.writer.halted) if scope.writer.halted else None,
        )

    @property
    def cursor(self) -> str:
        """Subscribe from here to get all that happens next."""
        return self._feed.cursor(self._feed.count)

    async def subscribe(self, cursor: str | None = None) -> AsyncGenerator[tuple[str, Event], None]:
        """Each event after `cursor`, with its own, until the session is closed.

        A `Snapshot` comes first if there is no cursor, and whenever events cannot be given one by one:
        after a restart or a rewind, or when the reader is far behind.
        """
        feed, seq = self._feed, self._feed.seq_of(cursor)
        while seq != feed.count or not feed.closed:
            if seq == feed.count:
                await feed.changed()
                continue
            event = None if seq is None else feed.after(seq)
            if seq is None or event is None or isinstance(event, Rewound):
                seq, event = feed.count, self.snapshot()
            else:
                seq += 1
            yield feed.cursor(seq), event

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Cancel the turn and start no other, as a rewind needs."""
        self._pauses += 1
        try:
            await self._stop("cancelled")
            yield
        finally:
            self._pauses -= 1
            self._wake()

    async def rewind(self, *, to_run: int) -> None:
        """Rewind the conversation to just before a run, counted from 1."""
        history = self.session.history
        history.before_run(to_run)  # a wrong number cancels nothing
        async with self.paused(), history.exclusive():
            history.rewind(history.before_run(to_run))

    async def aclose(self) -> None:
        """Suspend it. A turn that is running, and its open questions, go on at the next `attach`."""
        self._closing = True
        await self._stop("interrupted")
        if self._posts:  # they hold the session until they are on disk
            await asyncio.wait(self._posts)
        await self.session.aclose()
        self._attached.close()
        self._feed.close()
        self._scope.live = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _tell_steps(self, point: str, *args: object) -> None:
        for step in self._scope.wiring.steps_at(point):
            await step(*args)

    async def _stop(self, status: str) -> None:
        if self._scope.run:
            await self._scope.run.stop(status)
        if self._driver:
            await asyncio.wait([self._driver])

    def _has_work(self) -> bool:
        wanted = self._resuming or any(item.wake for item in self._inbox.waiting)
        return (
            wanted and not (self._pauses or self._closing or self._scope.writer.halted) and self.may_start()
        )

    def _wake(self) -> None:
        if self._driver is None and self._has_work():
            # Kept from the poster's hold, so that no other process gets in between a message and its turn.
            let_go = self._scope.writer.extend_hold()
            self._driver = asyncio.create_task(self._drive(let_go))
            self._driver.add_done_callback(lambda _: let_go())

    async def _drive(self, let_go: Callable[[], None]) -> None:
        running.set(None)
        self._failure, stuck = None, True
        try:
            async with self._scope.held():
                let_go()
                while self._has_work() and await self._turn():
                    pass
                stuck = self._has_work()
        except Exception as error:
            self._fail(error)
        finally:
            self._driver, self._resuming = None, False
            if not stuck:
                self._wake()  # for what came while the session was being let go
            if not self._driver:
                self._scope.bus.emit(Idle())

    async def _turn(self) -> bool:
        """Returns whether the next one is worth trying."""
        scope = self._scope
        if scope.run or scope.exclusive:
            await asyncio.sleep(0.05)  # someone drives it by hand
            return True
        last = scope.log.live[-1] if scope.log.live else None
        if self._resuming and (
            not self._inbox.current or not last or (last.role is Role.ASSISTANT and not last.tool_calls)
        ):
            if last and self._inbox.current:
                await self._tell_steps("after_lost_ending")
            self._inbox.end_turn()  # it had answered, and only its closing record was lost
            self._resuming = False
            return True
        head = next(
            (item for item in (self._inbox.current if self._resuming else self._inbox.waiting) if item.wake),
            None,
        )
        options = evolve(self.options, **head.about.get("options", {})) if head else self.options
        run = Run(self.agent, self.session.context, options, source="resume" if self._resuming else "inbox")
        try:
            self.last, self._failure = await run.result(), None
        except Exception as error:
            self._fail(error)
            return run.started
        finally:
            self._resuming = False
        return run.started or run.status == "cancelled"

    def _fail(self, error: Exception) -> None:
        if error is not self._failure:
            known = isinstance(error, MinimalAgentError)
            logging.getLogger("minimal_agent").debug("A turn failed.", exc_info=error)
            self._failure = error
            self._scope.bus.emit(TurnFailed(str(error) if known else describe_error(error)))

    async def _wait_for_answer(self, question: Question) -> str | None:
        # Whoever sees the question can count on the call that asks it being on disk.
        await self._scope.flush(durable=True)
        if self._scope.questions.answered(question.id):  # meanwhile, to its asking before a restart
            return self._scope.questions.kept_answer(question.id)
        waiting: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._open[question.id] = question, waiting
        self._scope.bus.emit(QuestionOpened(question))
        try:
            return await waiting
        finally:
            del self._open[question.id]
            self._scope.bus.emit(QuestionClosed(question.id))
