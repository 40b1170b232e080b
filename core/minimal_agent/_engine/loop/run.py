"""A run in progress: what it has so far, whom it works for, and how it is started and stopped."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

from ..._model.gateway import Channel
from ..._plugins.injection import resolved
from ..._values.events import Delta
from ..._values.finish import with_paused_text
from ..._values.loops import finish
from ..._values.messages import Message, Role
from ..._values.replies import StreamChunk, Usage, add_usage
from ...errors import SessionBusyError
from ..calls import RunCallHost
from ..context.context import Context
from ..running import running, started_by
from ..session.question import Question
from ..session.scope import Scope
from ..spec import AgentSpec
from ..tools.base import PermissionCallback
from .assembly import Assembler
from .batch import Batch
from .exchange import Exchange
from .inputs import CallInputs
from .iterating import ReaderQueue
from .lifecycle import live, wait_for_left_run
from .options import RunOptions
from .result import AskResult, RunStatus
from .terms import going_on_with, is_going_on

if TYPE_CHECKING:
    from ..._model.llm import LLM
    from ..session.wiring import Wiring

STRAGGLER_SECONDS = 30
FINISH_SECONDS = 30
"""How long a stop waits for a call that runs to its end."""

Source = Message | Literal["inbox", "resume"] | None
"""A run's input: a prompt, the head of the inbox, the turn that was interrupted, or what the caller added."""


class Run:
    """One call of `Agent.run` or `Agent.ask`, or one turn of a live session."""

    wiring: "Wiring"

    def __init__(self, spec: AgentSpec, context: Context, options: RunOptions, source: Source = None) -> None:
        if not isinstance(context, Context):
            raise TypeError(f"A run needs a Context, such as session.context, not {type(context).__name__}.")
        self.takes_up: str | None = None
        """The id of the unfinished turn that it goes on with, if it was given no message."""
        if source is None and is_going_on(context.scope, options):
            self.takes_up, source = context.scope.inbox.turn_id, "resume"
            options = going_on_with(context.scope, options)
        self.id = f"r-{secrets.token_hex(4)}"
        self.spec, self.llm = spec, spec.llm
        self.context, self.scope, self.options = context, context.scope, options
        self.channel, self.inputs = self.scope.log.memo(Channel), CallInputs()
        self.call_host = RunCallHost(self)
        """This run as the gateway sees it."""
        self.outer: Run | None = None
        """The run in whose tool this one runs."""
        self.callers: Sequence[Run] = ()
        """Other sessions' runs whose tools led to this one, outermost first. They pay for its calls too."""
        self.reader_queue: ReaderQueue | None = options.reader
        self.started = False
        self.call: Exchange | None = None
        self.call_id: str | None = None
        self.batch = Batch(context, [])
        self.spawned: dict[str, list[str]] = {}
        """Sub-agents' ids, by the tool call that is running them."""
        self.closing: list[Scope] = []
        self.text, self.status = "", "running"
        self.reason: str | None = None
        self.answered_by: LLM | None = None
        self.output: Any = None
        self.usage: Usage | None = None
        self.origin = "agent"
        self.resumed = False
        self.asked: defaultdict[bytes, int] = defaultdict(int)
        self.waits_for: Sequence[Question] = ()
        """The questions at which it was suspended, if it defers them."""
        self.source = source
        self.calls = 0
        self.inner: set[Run] = set()
        self.stop_as: str | None = None
        """The status to end with, once it was asked to stop."""
        self.ending = False
        self.finishing: dict[str, str] = {}
        """The tools that a stop waits for, by their call's id."""
        self._put_off_stop: asyncio.TimerHandle | None = None
        self._first_effect: asyncio.Future[Any] | None = None
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> "asyncio.Task[None]":
        scope = self.scope
        if scope.directory and not scope.parent:
            await wait_for_left_run(scope.directory)
        old = scope.run
        if old and (old.is_left or (old.reader_queue and old.reader_queue.reader is asyncio.current_task())):
            await old.stop("abandoned")
        if scope.run or scope.exclusive:
            raise SessionBusyError(scope.session_id)
        self.outer = self._find_outer()
        if self.outer:
            self.outer.inner.add(self)
            scope.above = scope.parent or self.outer.scope
        self.callers = self._find_callers()
        scope.run = self
        self._task = asyncio.create_task(live(self))
        self._task.add_done_callback(self._let_go)
        return self._task

    def _find_outer(self) -> "Run | None":
        scope = self.scope
        if self.options.detached or (scope.writer and not scope.parent):
            return None
        outer = scope.parent.run if scope.parent else running.get()
        return outer if outer and outer.is_running else None

    def _find_callers(self) -> Sequence["Run"]:
        scope = self.scope
        if above := self.outer or (scope.parent and scope.parent.run):
            return above.callers
        caller = running.get() or started_by.get()
        if scope.live or isinstance(self.source, str):
            # Its task may have been woken by anyone, so only the run that attached it pays, while that lasts.
            attacher = self.options.caller
            caller = running.get() or (attacher if attacher and attacher.is_running else None)
        if caller is None or scope.parent:
            return ()
        # The first stays when it has ended, so that work which outlives a run is still under its caps.
        first, *later = *caller.callers, caller
        callers = [first, *(each for each in later if each.is_running)]
        return [each for each in callers if each.started and not each.scope.is_same_session(scope)]

    @property
    def is_running(self) -> bool:
        return self.scope.run is self

    @property
    def is_on_this_loop(self) -> bool:
        """False in a tool's own thread, which can call a model through `asyncio.run`."""
        return self._task is not None and self._task.get_loop() is asyncio.get_running_loop()

    def on_own_loop(self, work: Callable[..., object], *args: object) -> None:
        """Do it now, or hand it to the run's loop from another thread."""
        if self._task and self.is_running and not self.is_on_this_loop:
            self._task.get_loop().call_soon_threadsafe(work, *args)
        else:
            work(*args)

    async def result(self) -> AskResult:
        try:
            await asyncio.wait([await self.start()])
        except asyncio.CancelledError:
            await self.stop("interrupted" if self._suspends else "cancelled")
            raise
        self.raise_failure()
        return self.as_result()

    def as_result(self) -> AskResult:
        """Once it has ended."""
        return AskResult(
            text=self.text,
            output=self.output,
            status="waiting" if self.waits_for else cast(RunStatus, self.status),
            reason=self.reason,
            usage=self.usage or Usage(cost_usd=0.0),
            session_id=self.scope.session_id or "",
            questions=self.waits_for,
            model=self.answered_by.model if self.answered_by else None,
            backend=str(self.answered_by.backend) if self.answered_by else None,
            agent=(self.wiring.agent or self.spec).name if self.started else self.spec.name,
        )

    def raise_failure(self) -> None:
        if self._task and not (self._task.cancelled() and self.stop_as):
            self._task.result()

    @property
    def is_left(self) -> bool:
        """Whether its iterator was dropped, as after a `break`."""
        return bool(self.reader_queue and self.reader_queue.iterator and self.reader_queue.iterator() is None)

    @property
    def is_suspending(self) -> bool:
        """Whether it is being stopped so as to be taken up again later."""
        *_, top = self.lineage()
        shutting_down = top._suspends and not top.stop_as and top._task and top._task.cancelling()
        background = self.scope.parent is not None and self.scope.tasks.closing
        return bool(shutting_down) or background or top.stop_as == "interrupted"

    @property
    def can_suspend(self) -> bool:
        """Whether it could be stopped now and taken up again with no outcome unknown."""
        spawning = [id for id, children in self.spawned.items() if children]
        return self.batch.can_be_taken_up(spawning) and all(
            inner.scope.parent and inner.can_suspend for inner in self.inner
        )

    @property
    def only_waits(self) -> bool:
        """Whether it and each of its sub-agents waits for an answer."""
        return self.scope.questions.waits > 0 and all(inner.only_waits for inner in self.inner)

    @property
    def _suspends(self) -> bool:
        return isinstance(self.source, str) or self.options.detached

    def interrupt(self, status: str) -> None:
        if self.stop_as or self.ending or not self._task:
            return
        self.stop_as = status = "interrupted" if self.is_suspending else status
        # A call that waits for a person is not about to end.
        if self.finishing and not self.scope.questions.waits:
            text = "Stopping once %s has ended, or in %s s."
            logging.getLogger("minimal_agent").warning(
                text, ", ".join(self.finishing.values()), FINISH_SECONDS
            )
            self._put_off_stop = self._task.get_loop().call_later(FINISH_SECONDS, self._cancel)
            return
        self._cancel()
        if status == "abandoned" and self.started:
            # Now, since the caller may add a message before the task runs again.
            self.keep_unfinished(status)

    def _cancel(self) -> None:
        if self._put_off_stop:
            self._put_off_stop.cancel()
            self._put_off_stop = None
        if self._task:
            self._task.cancel()

    def let_finish(self, call_id: str, tool: str) -> None:
        """From now until `finished`, a stop waits for this call."""
        if not self.finishing.keys() - {call_id}:  # a call that is being waited for may make others
            self.check_wanted()
        self.finishing[call_id] = tool

    async def finished(self, call_id: str) -> None:
        """A stop that waited for the call takes effect now."""
        self.finishing.pop(call_id, None)
        if self._put_off_stop and not self.finishing:
            self._cancel()
            await asyncio.sleep(0)

    async def stop(self, status: str) -> None:
        """Interrupt, and wait until the record is closed."""
        self.interrupt(status)
        task = self._task
        if task and task.get_loop() is asyncio.get_running_loop() and task is not asyncio.current_task():
            await finish(asyncio.gather(task, return_exceptions=True))

    def check_wanted(self) -> None:
        """Stop here even if a tool swallowed the cancellation."""
        if self.stop_as:
            raise asyncio.CancelledError

    def lineage(self) -> Sequence["Run"]:
        return (self, *self.outer.lineage()) if self.outer else (self,)

    @property
    def permission_callback(self) -> PermissionCallback | None:
        return self.options.permission_callback or (self.outer.permission_callback if self.outer else None)

    def next_call_id(self, *, current: bool) -> str:
        if self.resumed and current and not self.call_id and not self.scope.parent:
            self.scope.questions.drop_unasked(answered_too=False)
        self.calls += 1
        call_id = f"{self.id}:c{self.calls}"
        self.call_id = call_id if current else self.call_id
        return call_id

    def count(self, usage: Usage) -> None:
        self.usage = add_usage(self.usage, usage)

    def add_reply(self, message: Message) -> list[Message]:
        """Add through the context, and return what it stored."""
        stored = self.context._admit(message)
        text = self.whole_text(stored[-1].text if stored else "", self.scope.log.live)
        for each in stored:
            self.context._keep(each)
        self.text = text
        return stored

    def whole_text(self, text: str, earlier: Sequence[Message]) -> str:
        """An answer in words includes what was said before a pause. A typed one is its last reply alone."""
        return with_paused_text(text, earlier) if self.options.output in (None, str) else text

    @cached_property
    def assembler(self) -> Assembler:
        return Assembler(self, self.wiring.catalog, self.wiring.projections)

    def show(self, chunk: StreamChunk) -> None:
        if self.reader_queue:
            self.reader_queue.put(chunk)
        if self.scope.bus.wants(Delta):
            self.scope.bus.emit(Delta(chunk))

    async def hand_over(self, messages: Sequence[Message]) -> None:
        """Nobody sees a message before it is written."""
        if messages:
            await self.scope.flush()
            if self.reader_queue:
                for message in messages:
                    self.reader_queue.put(message)
                await self.reader_queue.until_taken()

    async def decide(self, point: str, *args: object) -> Any:
        """Await the plugins' steps, up to the first that decides something."""
        for step in self.wiring.steps_at(point):
            if decision := await resolved(step(*args)):
                return decision
        return None

    async def notify(self, point: str, *args: object) -> None:
        """Await every step, whatever each returns."""
        for step in self.wiring.steps_at(point):
            await resolved(step(*args))

    async def before_side_effect(self) -> None:
        if late := self.scope.stragglers:
            # Otherwise a cancelled write could land on top of this one.
            await asyncio.wait(map(asyncio.wrap_future, late), timeout=STRAGGLER_SECONDS)
            late.clear()
        runs, root = list(self.lineage()), self.scope
        while root.parent:
            root = root.parent
        # A child in the background changes the session's files, whichever turn is running, or none.
        if root.run and root.run.started and root.run not in runs:
            runs.append(root.run)
        elif root.run not in runs:
            await root.before_side_effect()
        for run in reversed(runs):
            if run.wiring.steps_at("before_side_effect"):
                # Shared, since several sub-agents may reach their first side effect together.
                if run._first_effect is None:
                    run._first_effect = asyncio.ensure_future(run.notify("before_side_effect"))
                await finish(run._first_effect)

    def keep_unfinished(self, status: str) -> None:
        call, self.call = self.call, None
        if status == "interrupted":
            return  # left as a crash would leave it
        reply = call.reply if call and status != "error" else None
        if reply and reply.text:
            self.add_reply(
                Message(role=Role.ASSISTANT, content=reply.text, reasoning=reply.reasoning or None)
            )
        self.batch.close("the run failed" if status == "error" else f"the run was {status}")

    def _let_go(self, task: "asyncio.Task[None]") -> None:
        if self.scope.run is self:
            self.scope.run, self.scope.above = None, self.scope.parent
        if self.outer:
            self.outer.inner.discard(self)
        if self.status == "running":
            self.status = self.stop_as or "error"
        if not task.cancelled():
            task.exception()  # the reader, if there still is one, raises it
