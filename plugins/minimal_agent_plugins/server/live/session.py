"""A session that runs by itself, for front ends to post to and follow."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from attrs import evolve

from minimal_agent import Agent, Role, Session, SessionView
from minimal_agent.agent import AskResult, RunOptions
from minimal_agent.bus import Event, Rewound
from minimal_agent.errors import MinimalAgentError, SessionBusyError
from minimal_agent.live import LiveSession, TurnControl
from minimal_agent.llm import ContentPart
from minimal_agent.session import Origin, Question, before_run
from minimal_agent_plugins._shared.errors import error_text
from minimal_agent_plugins._shared.log import log

from .events import Idle, QuestionOpened, Snapshot, TurnFailed, TurnRetried
from .feed import Feed
from .questions import LiveQuestions

if TYPE_CHECKING:
    from .host import Host

SETTLE_SECONDS = 5
_UNANSWERED = ("error", "truncated", "cancelled")


class SessionDriver(LiveSession):
    """The `LiveSession`, with what hosts and front ends need besides.

    It takes one turn at a time from the inbox, and holds the session only while it has work.
    """

    relayed = False

    def __init__(self, agent: Agent, session: Session, options: RunOptions, interactive: bool) -> None:
        self.turns = TurnControl(agent, session)
        self.agent = self.turns.agent
        self.attached_by = agent
        """The same as `agent`, unless the session keeps a model of its own."""
        self.session = session
        self.options = options
        self.last: AskResult | None = None
        self.awaited = set()
        self.alarms = {}
        self.host: Host | None = None
        self.may_start: Callable[[], bool] = lambda: True
        """Asked before each turn. Call `resume` when the answer has changed."""
        self.before_turn: Callable[[], Awaitable[None]] | None = None
        """Awaited before each turn. If it raises, the turn fails."""
        self._inbox = session.inbox
        self._asking = LiveQuestions(self, interactive)
        self.feed = Feed()
        """The events that subscribers follow."""
        self._driver: asyncio.Task[None] | None = None
        self.failure: Exception | None = None
        """The last turn's error, until `idle` has raised it."""
        self._resuming = self._closing = False
        self._pauses = 0
        self._posts: set[asyncio.Future[None]] = set()
        self.on_close = ExitStack()
        """What `aclose` undoes."""
        self.on_close.callback(self.session.events.listen(self.feed.add))
        if interactive:
            self.on_close.enter_context(self.session.questions.attach(self._asking.ask))
        self._inbox.on_wake = self.wake
        self.turns.set_live(self)

    @property
    def session_id(self) -> str:
        return self.session.session_id

    @property
    def busy(self) -> bool:
        return self._driver is not None

    @property
    def questions(self) -> list[Question]:
        return self._asking.open

    @property
    def is_resuming(self) -> bool:
        """Whether it is taking up a turn that was left unfinished."""
        return self._resuming

    async def post(
        self,
        content: str | Sequence[ContentPart],
        *,
        origin: Origin = "user",
        wake: bool = True,
        id: str | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> str:
        if self._closing:
            raise MinimalAgentError(f"Session {self.session_id} is closed here. Attach to it again.")
        posted = asyncio.get_running_loop().create_future()
        self._posts.add(posted)
        try:
            return await self._inbox.post(content, origin=origin, wake=wake, id=id, about=about)
        finally:
            self._posts.remove(posted)
            posted.set_result(None)

    async def signal(self, name: str, data: Mapping[str, Any]) -> None:
        async with self.session.held():
            await self._tell_steps("signalled", name, data)

    async def refresh(self) -> None:
        """If another process has added to the session and let go of it, tell the subscribers."""
        if self.busy or self._closing or self.session.halted:
            return
        before = list(self.session.view.transcript), self.questions
        with suppress(SessionBusyError):
            async with self.session.held():
                if (list(self.session.view.transcript), self.questions) != before:
                    self._asking.announce()
                    self.feed.add(self.snapshot())

    async def flush(self) -> None:
        """Have what a subscriber was told of written, unless the session is halted and cannot write."""
        if not self.session.halted:
            await self.session.flush()

    async def opened(self) -> None:
        """Called once by a host, when the session is ready to take input."""
        await self._tell_steps("hosted", self)

    async def settled(self) -> None:
        """After a restart, give the turn a moment to get back to its question or to move on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while self._resuming and not self.questions and not self.turns.has_called_model:
                    await self.feed.changed()

    async def wait(self) -> None:
        while self._driver:
            await asyncio.wait([self._driver])

    def resume(self) -> None:
        if not self.busy:
            self._resuming = self._inbox.turn_id is not None and not self._asking.hold_the_turn
            self._asking.announce()
            self.wake()

    async def cancel_message(self, id: str) -> bool:
        return await self._inbox.cancel(id)

    async def cancel(self) -> bool:
        has_run = self.session.running
        resuming = self._resuming or self._asking.has_answers or self._asking.hold_the_turn
        head = next((item for item in self._inbox.waiting if item.wake), None)
        about_to_start = resuming or (self.busy and head is not None)
        if self.turns.has_started or not about_to_start:
            await self.turns.stop("cancelled")
            return has_run
        async with self.paused(), self.session.held():
            if resuming:
                self.turns.cancel_interrupted()
                self._asking.announce()
            elif head:
                await self._inbox.cancel(head.id)
        return True

    @property
    def can_retry(self) -> bool:
        """Whether the last turn failed before it had an answer, or the next could not start."""
        if self.busy or self.session.halted:
            return False
        if self.failure and any(item.wake for item in self._inbox.waiting):
            return True
        if self.turns.last_status not in ("error", "truncated") or not self._inbox.can_reopen:
            return False
        last = self.session.view.transcript[-1]
        return last.role is not Role.ASSISTANT or not last.text.strip()

    async def retry(self, *, stop: bool = False) -> bool:
        """Go on with a failed turn from its last tool result or message. Returns whether there was one.

        With `stop`, a running turn is stopped first, and the part of a reply that it had is dropped.
        """
        await self.refresh()
        if not (self.can_retry or (stop and self.busy)):
            return False
        async with self.paused(), self.session.held():
            if self.turns.last_status not in _UNANSWERED or not self._inbox.can_reopen:
                return any(item.wake for item in self._inbox.waiting)
            last = self.session.view.transcript[-1]
            if last.role is Role.ASSISTANT:
                self.session.history.withdraw(last)
            self._inbox.reopen_turn()
            self.session.events.emit(TurnRetried())
            self.resume()
            await self.session.flush(durable=True)
            self.feed.add(evolve(self.snapshot(), busy=True))  # the failure is no longer shown
        return True

    async def answer(
        self,
        question_id: str,
        text: str | bool | None,
        *,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        return await self._asking.answer(question_id, text, reason, arguments)

    async def idle(self) -> AskResult | None:
        await self.wait()
        while self.session.tasks.writing and not self._closing:  # one may post its result
            await self.session.tasks.drain(1)
            await self.wait()
        failure, self.failure = self.failure, None
        if failure:
            raise failure
        return self.last

    def snapshot(self) -> Snapshot:
        """The whole present state, as an event."""
        text, reasoning = self.turns.partial_reply
        return Snapshot(
            messages=list(self.session.view.transcript),
            partial_text=text,
            partial_reasoning=reasoning,
            queue=self._inbox.waiting,
            questions=self.questions,
            busy=self.busy,
            usage=self.session.usage,
            halted=str(self.session.halted) if self.session.halted else None,
        )

    @property
    def cursor(self) -> str:
        return self.feed.cursor(self.feed.count)

    async def subscribe(self, cursor: str | None = None) -> AsyncGenerator[tuple[str, Event], None]:
        feed, seq = self.feed, self.feed.seq_of(cursor)
        while seq != feed.count or not feed.closed:
            if seq == feed.count:
                await feed.changed()
                continue
            event = None if seq is None else feed.after(seq)
            if seq is None or event is None or isinstance(event, Rewound):
                seq, event = feed.count, self.snapshot()
            else:
                seq += 1
                if isinstance(event, QuestionOpened) and self.session.questions.answered(event.question.id):
                    continue
            yield feed.cursor(seq), event

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        self._pauses += 1
        try:
            await self._stop("cancelled")
            yield
        finally:
            self._pauses -= 1
            self.wake()

    async def rewind(self, *, to_run: int) -> None:
        history = self.session.history
        before_run(history, to_run)  # a wrong number cancels nothing
        async with self.paused(), history.exclusive():
            history.rewind(before_run(history, to_run))

    async def aclose(self) -> None:
        self._closing = True
        await self._stop("interrupted")
        if self._posts:  # they hold the session until they are on disk
            await asyncio.wait(self._posts)
        await self.session.aclose()
        self.on_close.close()
        self.feed.close()
        self.turns.set_live(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _tell_steps(self, point: str, *args: object) -> None:
        """Call one of the methods of `LiveStep`, on each step that has it."""
        for step in self.turns.steps:
            if method := getattr(step, point, None):
                await method(*args)

    async def _stop(self, status: str) -> None:
        await self.turns.stop(status)
        if self._driver:
            await asyncio.wait([self._driver])

    def _has_work(self) -> bool:
        if self._pauses or self._closing or self.session.halted:
            return False
        # Only a person's message takes the place of the answer that a deferred turn waits for.
        waking = {item.origin for item in self._inbox.waiting if item.wake}
        has_message = "user" in waking or bool(waking and not self._asking.hold_the_turn)
        return (self._resuming or self._asking.has_answers or has_message) and self.may_start()

    def wake(self) -> None:
        """Start taking turns, if there is work and nothing holds it back."""
        if self._driver is None and self._has_work():
            # Kept from the poster's hold, so that no other process gets in between a message and its turn.
            let_go = self.turns.extend_hold()
            self._driver = asyncio.create_task(self._drive(let_go))
            self._driver.add_done_callback(lambda _: let_go())

    async def _drive(self, let_go: Callable[[], None]) -> None:
        self.turns.detach_task()
        self.failure, stuck = None, True
        try:
            async with self.session.held():
                let_go()
                while self._has_work() and await self._turn():
                    pass
                stuck = self._has_work()
        except Exception as error:
            self._fail(error)
        finally:
            self._driver, self._resuming = None, False
            if not stuck:
                self.wake()  # for what came while the session was being let go
            if not self._driver:
                self.session.events.emit(Idle())

    async def _turn(self) -> bool:
        """Returns whether the next one is worth trying."""
        turns = self.turns
        if self.session.running or turns.is_exclusive:
            await asyncio.sleep(0.05)  # someone drives it by hand
            return True
        if self._asking.has_answers:
            self._resuming, self._asking.has_answers = True, False
        if self._resuming and await self._close_if_answered():
            self._resuming = False
            return True
        items = self._inbox.current if self._resuming else self._inbox.waiting
        head = next((item for item in items if item.wake), None)
        try:
            if self.before_turn:
                await self.before_turn()
        except Exception as error:
            self._fail(error)
            return False
        options = evolve(self.options, **head.about.get("options", {})) if head else self.options
        options = evolve(options, defer=self._resuming and self._asking.defers)
        try:
            self.last = await turns.take_turn(options, resume=self._resuming)
        except Exception as error:
            self._fail(error)
            return turns.took_input
        finally:
            self._resuming = False
            self._asking.announce()
        self.failure = None
        return turns.took_input or self.last.status == "cancelled"

    async def _close_if_answered(self) -> bool:
        """Close the interrupted turn if only its closing record was lost. Returns whether it did."""
        transcript = self.session.view.transcript
        if self._inbox.current and transcript:
            last = transcript[-1]
            if last.role is not Role.ASSISTANT or last.tool_calls:
                return False
            await self._tell_steps("after_lost_ending")
        self._inbox.end_turn()
        return True

    def _fail(self, error: Exception) -> None:
        if error is not self.failure:
            log.debug("A turn failed.", exc_info=error)
            self.failure = error
            self.session.events.emit(TurnFailed(error_text(error)))


def driver_of(session: SessionView) -> SessionDriver | None:
    """The whole live session, if there is one, for a plugin that needs more than `session.live` shows."""
    live = session.live
    return live if isinstance(live, SessionDriver) else None
