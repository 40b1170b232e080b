"""A session that runs by itself, for front ends to post to and follow."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from attrs import evolve

from minimal_agent import Agent, Role, Session, SessionView
from minimal_agent.agent import AskResult, RunOptions
from minimal_agent.bus import Event, Rewound
from minimal_agent.errors import ConfigError, MinimalAgentError, SessionBusyError, describe_error
from minimal_agent.live import LiveSession, TurnControl
from minimal_agent.llm import ContentPart
from minimal_agent.session import Origin, Question, before_run
from minimal_agent_plugins._shared.log import log

from .events import Idle, QuestionClosed, QuestionOpened, Snapshot, TurnFailed
from .feed import Feed

if TYPE_CHECKING:
    from .host import Host

REOPEN_SECONDS = 30
SETTLE_SECONDS = 5
CHECK_SECONDS = 0.01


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
        self._interactive = interactive
        self._announced: set[str] = set()
        """The deferred questions that subscribers were told of."""
        self._has_answers = False
        """Whether a deferred question was answered here since the last run began."""
        self.feed = Feed()
        """The events that subscribers follow."""
        self._open: dict[str, tuple[Question, asyncio.Future[str | None]]] = {}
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
            self.on_close.enter_context(self.session.questions.attach(self._wait_for_answer))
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
        asked = {each.id: each for each in self.session.questions.open} if self._defers else {}
        asked |= {id: question for id, (question, _) in self._open.items()}
        return [question for id, question in asked.items() if not self._is_answered(id)]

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
                    self._announce()
                    self.feed.add(self.snapshot())

    async def opened(self) -> None:
        """Called once by a host, when the session is ready to take input."""
        await self._tell_steps("hosted", self)

    async def settled(self) -> None:
        """After a restart, give the turn a moment to get back to its question or to move on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while self._resuming and not self._open and not self.turns.has_called_model:
                    await self.feed.changed()

    async def wait(self) -> None:
        while self._driver:
            await asyncio.wait([self._driver])

    def resume(self) -> None:
        if not self.busy:
            self._resuming = self._inbox.turn_id is not None and not self._is_waiting
            self._announce()
            self.wake()

    async def cancel_message(self, id: str) -> bool:
        return await self._inbox.cancel(id)

    async def cancel(self) -> bool:
        has_run = self.session.running
        resuming = self._resuming or self._has_answers or self._is_waiting
        head = next((item for item in self._inbox.waiting if item.wake), None)
        about_to_start = resuming or (self.busy and head is not None)
        if self.turns.has_started or not about_to_start:
            await self.turns.stop("cancelled")
            return has_run
        async with self.paused(), self.session.held():
            if resuming:
                self.turns.cancel_interrupted()
                self._announce()
            elif head:
                await self._inbox.cancel(head.id)
        return True

    async def answer(
        self,
        question_id: str,
        text: str | bool | None,
        *,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        checks = len(self.session.questions.checks(question_id))
        if self._defers and question_id not in self._open:
            kept = await self._answer_deferred(question_id, text, reason, arguments)
        else:
            kept = await self._answer_asked(question_id, text, reason, arguments)
        if kept and "arguments" in kept:
            await self._until_checked(question_id, checks, REOPEN_SECONDS)
        return kept is not None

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
                if isinstance(event, QuestionOpened) and self._is_answered(event.question.id):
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

    @property
    def _defers(self) -> bool:
        """Whether the unfinished turn is to stop at its questions, so that any process can answer them."""
        has_other_answerer = (
            not self._interactive and not self.session.running and self.session.questions.attached
        )
        return self.turns.is_deferred and not (self.relayed or has_other_answerer)

    @property
    def _is_waiting(self) -> bool:
        """Whether such a turn would get no further than it has."""
        questions = self.session.questions
        return self._defers and bool(questions.open) and not questions.fresh_answers

    def _is_answered(self, question_id: str) -> bool:
        return self.session.questions.answered(question_id)

    def _announce(self) -> None:
        """Tell the subscribers how the deferred questions have changed."""
        now = {each.id: each for each in self.questions if each.id not in self._open}
        before, self._announced = self._announced, set(now)
        for id in before - now.keys():
            self.session.events.emit(QuestionClosed(id))
        for id, question in now.items():
            if id not in before:
                self.session.events.emit(QuestionOpened(question))

    async def _answer_deferred(self, question_id: str, *answer: Any) -> dict[str, Any] | None:
        """Returns the answer as it was kept, or None if the question is not open."""
        questions = self.session.questions
        if self.before_turn:
            await self.before_turn()
        async with self.session.held():
            question = next((each for each in questions.open if each.id == question_id), None)
            if question is None:
                return None
            self.turns.check_can_go_on(self.options)
            prepared = questions.prepare(question, *answer)
            questions.keep(question, **prepared)
            await self.session.flush(durable=True)
            self._announce()
            self._has_answers = True
            self.wake()
        return prepared

    async def _answer_asked(
        self, question_id: str, text: str | bool | None, *more: Any
    ) -> dict[str, Any] | None:
        """The same for a question that the running turn waits at."""
        questions = self.session.questions
        with suppress(TimeoutError):
            # After a restart, the call that asked needs a moment to get back to its question.
            async with asyncio.timeout(REOPEN_SECONDS):
                while self._may_open(question_id):
                    await self.feed.changed()
        if question_id not in self._open or questions.answered(question_id):
            return None
        question, waiting = self._open[question_id]
        if waiting.done():
            return None
        prepared = questions.prepare(question, text, *more)
        questions.keep(question, **prepared)
        try:
            # First, so that nothing is done on an answer that a crash could take off the record.
            await self.session.flush(durable=True)
        finally:
            if not waiting.done():
                waiting.set_result(question.checked(text))
        return prepared

    def _may_open(self, question_id: str) -> bool:
        questions = self.session.questions
        if question_id in self._open or questions.answered(question_id):
            return False
        return self._resuming or (self.busy and any(each.id == question_id for each in questions.open))

    async def _until_checked(self, question_id: str, checks: int, seconds: float) -> None:
        """Only the turn has the tool, so wait for what it finds. `checks` is how many it made before."""
        questions = self.session.questions

        def is_pending() -> bool:
            found = questions.checks(question_id)[checks:]
            is_open = any(each.id == question_id for each in self.questions)
            return self.busy and (not found or (bool(found[-1]) and not is_open))

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while is_pending():  # noqa: ASYNC110
                    await asyncio.sleep(CHECK_SECONDS)
        for problem in questions.checks(question_id)[checks:]:
            if problem:
                raise ConfigError(f"The question is still open: {problem}")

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
        has_message = "user" in waking or bool(waking and not self._is_waiting)
        return (self._resuming or self._has_answers or has_message) and self.may_start()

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
        self._resuming, self._has_answers = self._resuming or self._has_answers, False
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
        options = evolve(options, defer=self._resuming and self._defers)
        try:
            self.last = await turns.take_turn(options, resume=self._resuming)
        except Exception as error:
            self._fail(error)
            return turns.took_input
        finally:
            self._resuming = False
            self._announce()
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
            known = isinstance(error, MinimalAgentError)
            log.debug("A turn failed.", exc_info=error)
            self.failure = error
            self.session.events.emit(TurnFailed(str(error) if known else describe_error(error)))

    async def _wait_for_answer(self, question: Question) -> str | None:
        # Whoever sees the question can count on the call that asks it being on disk.
        await self.session.flush(durable=True)
        if self.session.questions.answered(question.id):  # meanwhile, to its asking before a restart
            return self.session.questions.kept_answer(question.id)
        waiting: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._open[question.id] = question, waiting
        self.session.events.emit(QuestionOpened(question))
        try:
            return await waiting
        finally:
            del self._open[question.id]
            self.session.events.emit(QuestionClosed(question.id))


def driver_of(session: SessionView) -> SessionDriver | None:
    """The whole live session, if there is one, for a plugin that needs more than `session.live` shows."""
    live = session.live
    return live if isinstance(live, SessionDriver) else None
