"""Ending a run at its questions. It is suspended as by a shutdown, and an answer takes it up again."""

import asyncio
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._storage.states import ToolProgress
from ..._values.loops import finish
from ..._values.messages import ToolCall
from ..running import running
from ..session.question import Question
from ..session.questions import looking_ahead
from ..tools.base import ToolContext

if TYPE_CHECKING:
    from .run import Run

POLL_SECONDS = 0.005
PATIENCE_SECONDS = 60
"""How long work beside a question may go on, if it could as well be taken up later."""
PATIENCE_AT_LIMIT_SECONDS = 1
"""The other sub-agents are likely to be held up by the same limit."""


class Deferral:
    """Collects one run's questions, and its sub-agents', and suspends it when nothing else can go on."""

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._waiting: dict[str, tuple[Run, Question]] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def obstacle(self, asker: "Run", question: Question) -> str | None:
        """Why the run cannot be suspended at this question, if it cannot."""
        if self._run not in asker.lineage():
            return "work in the background cannot wait for a deferred answer"
        if not question.lasts:
            return "this question cannot wait for a deferred answer, since it would not be asked again"
        below = None
        for run in asker.lineage():
            for call in run.batch.open_calls:
                if not _can_be_taken_up(run, call.id, below):
                    return (
                        f"the question came from within {call.name}, which is not resumable, "
                        "and so cannot wait for a deferred answer"
                    )
            below = run
        return None

    async def wait(self, asker: "Run", question: Question) -> str | None:
        """No answer comes: the run's suspension cancels this."""
        self._waiting[question.id] = asker, question
        if not self._tasks:
            self._tasks.append(asyncio.create_task(self._suspend()))
        try:
            return await asyncio.Future()
        finally:
            del self._waiting[question.id]

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await finish(asyncio.gather(*self._tasks, return_exceptions=True))

    async def _suspend(self) -> None:
        run = self._run
        await self._until_settled()
        for each in list(_tree(run)):
            await self._look_ahead(each)
        await self._until_settled()
        run.scope.questions.drop_unasked(answered_too=True)
        if not (run.stop_as or run.ending):
            run.waits_for = run.scope.questions.open or run.scope.questions.fresh_answers
            run.reason = "It waits for an answer."
            run.interrupt("interrupted")

    async def _until_settled(self) -> None:
        since = time.monotonic()
        while not (self._waiting and self._run.can_suspend and self._has_waited_enough(since)):
            await asyncio.sleep(POLL_SECONDS)
            if not self._waiting:  # they timed out
                since = time.monotonic()

    def _has_waited_enough(self, since: float) -> bool:
        at_limit = any(question.kind == "limit" for _, question in self._waiting.values())
        patience = PATIENCE_AT_LIMIT_SECONDS if at_limit else PATIENCE_SECONDS
        return self._is_stuck(self._run) or time.monotonic() - since > patience

    def _asking(self, run: "Run") -> set[str | None]:
        """The ids of its calls that wait at a question."""
        return {question.tool_call_id for asker, question in self._waiting.values() if asker is run}

    def _is_stuck(self, run: "Run") -> bool:
        """Whether all that it has begun waits at a question."""
        asking, calls = self._asking(run), {call.id for call in run.batch.open_calls}
        if asking - calls:
            return True  # a limit's question, or that of a call which a tool made
        working = (calls & _started(run).keys()) - asking
        ended = {scope.agent_id for scope in run.closing}
        stuck = {inner.scope.agent_id for inner in run.inner if self._is_stuck(inner)}
        for call_id in working:
            children = set(run.spawned.get(call_id, ())) - ended
            if not children or children - stuck:
                return False
        return bool(asking or working)

    async def _look_ahead(self, run: "Run") -> None:
        """Have the reply's later calls ask now, so that the person sees them all. None of them runs."""
        if not run.started or run.wiring.dispatcher.is_wrapped:
            return  # middleware may change a call, or answer it, when its turn comes
        for call in run.batch.open_calls:
            if call.id in _started(run) or call.id in self._asking(run):
                continue
            self._tasks.append(task := asyncio.create_task(_admit(run, call)))
            while not task.done() and call.id not in self._asking(run):
                await asyncio.wait([task], timeout=POLL_SECONDS)


async def _admit(run: "Run", call: ToolCall) -> None:
    """A refusal is dropped with the task. The call meets it again in its turn."""
    running.set(run)
    looking_ahead.set(True)
    catalog, ctx = run.wiring.catalog, ToolContext(run.permission_callback, run.scope.view, call.id)
    await run.wiring.dispatcher.admit(catalog.resolve(call), catalog.by_name, ctx)


def _can_be_taken_up(run: "Run", call_id: str, below: "Run | None") -> bool:
    """`below` is the run's inner one that the question came through, if it is not its own."""
    repeatable = _started(run).get(call_id)
    if repeatable is None:
        return True
    if below and not below.scope.parent:
        return False  # its conversation is not stored
    if below and below.scope.agent_id in run.spawned.get(call_id, ()):
        return repeatable == "resume"
    return bool(repeatable)


def _started(run: "Run") -> dict[str, bool | str]:
    return run.scope.log.state(ToolProgress).started


def _tree(run: "Run") -> Iterator["Run"]:
    yield run
    for inner in run.inner:
        yield from _tree(inner)
