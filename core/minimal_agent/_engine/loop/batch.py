"""The tool calls of one reply."""

import asyncio
import json
import logging
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from ..._plugins.injection import overriding, resolved
from ..._storage.states import ToolProgress
from ..._values.loops import finish
from ..._values.messages import ContentPart, Message, Role, TextPart, ToolCall
from ..context.context import Context
from ..session.question_records import Answered
from ..tools.base import AnyTool, ToolContext
from ..tools.catalog import Catalog
from ..tools.control import Finish, Handoff
from ..tools.dispatcher import may_write
from ..tools.guards import GuardedCall
from ..tools.origin import identity
from ..tools.outcomes import Outcomes
from . import handoff
from .ending import Endings
from .middleware import Middleware

if TYPE_CHECKING:
    from .run import Run

Keeper = Callable[[AnyTool | None, Message], Message]
"""A step's `keep_result`."""


class Batch:
    """Read-only calls run side by side, and others in order.

    Each result is journaled as it lands, and the transcript gets them in the order of the calls.
    """

    def __init__(
        self, context: Context, calls: Sequence[ToolCall], answered: Collection[str | None] = ()
    ) -> None:
        """`answered` are the ids of those whose results the transcript has already."""
        self._context = context
        self._progress = context.scope.log.state(ToolProgress)
        self._waiting = [call for call in calls if call.id not in answered]
        """The calls whose results are not in the transcript yet."""
        early = self._progress.early
        self._landed = {call.id: early[call.id] for call in calls if call.id in early} if early else {}
        self._unshown: Sequence[ToolCall] = calls
        """Those whose media is yet to be added."""
        self._notes: dict[str, str] = {}
        self._stored: list[Message] = []

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._waiting if call.id not in self._landed]

    def can_be_taken_up(self, spawning: Collection[str]) -> bool:
        """Whether a restart would lose no call's outcome. `spawning` are the calls with sub-agents."""
        kinds = {call.id: self._progress.started.get(call.id, True) for call in self.open_calls}
        return all(kind == "resume" or (kind and id not in spawning) for id, kind in kinds.items())

    async def run(self, run: "Run") -> None:
        run.batch, catalog, limit = self, run.wiring.catalog, run.spec.max_tool_calls
        calls = self.open_calls
        for call in calls[limit:]:
            self.land(call, _error(call, f"not run: one reply may make {limit} calls (max_tool_calls)."))
        del calls[limit:]
        while calls:
            together = _leading_reads(calls, catalog)
            await (self._many(run, calls[:together]) if together > 1 else self._one(run, calls[0]))
            del calls[: together or 1]
            await run.hand_over(self.take_stored())
        if self._unshown or self._stored:  # none was left to run
            await run.hand_over(self.take_stored())

    def _close_if_moved(self, run: "Run", call: ToolCall, name: str) -> bool:
        """Whether the name that the call resolves to no longer stands for the tool that the model called."""
        catalog, outcomes = run.wiring.catalog, run.scope.log.state(Outcomes)
        tool, meant = catalog.by_name.get(name), outcomes.meant.get(call.id, name)
        if meant == (identity(tool) if tool else name):
            return False
        now = next((each.name for each in catalog.visible if identity(each) == meant), None)
        why = f"the tool {name} was renamed to {now}" if now else f"the tool {name} was removed or replaced"
        if call.id in self._progress.started:
            self._land_unknown(call, f"{why} after this call started.")
        else:
            self._drop(call, why)
        return True

    def close(self, why: str, *, keep_repeatable: bool = False, keep_unstarted: bool = False) -> None:
        """Give a result to each call that has none."""
        for call in self.open_calls:
            repeatable = self._progress.started.get(call.id)
            if repeatable is None:
                if not keep_unstarted:
                    self._drop(call, why)
            elif not (keep_unstarted if repeatable == "resume" else repeatable and keep_repeatable):
                text = f"{why} while this call ran. Check its effects before repeating it."
                self._land_unknown(call, text + self._notes.get(call.id, ""))
        self._store_ready()

    def _land_unknown(self, call: ToolCall, text: str) -> None:
        outcomes = self._context.scope.log.state(Outcomes)
        outcomes.note(call.id, "unknown")
        if call.id in outcomes.changed:
            arguments = json.dumps(outcomes.changed[call.id], ensure_ascii=False)
            text += f"\n[Its arguments had been changed to {arguments}.]"
        self.land(call, self._with_inner(call, _error(call, f"outcome unknown: {text}")))

    def _with_inner(self, call: ToolCall, failure: Message) -> Message:
        """So that the model does not make again the calls that this one had made."""
        made = self._context.scope.log.state(Outcomes).close_inner(call.id)
        return failure.model_copy(update={"content": failure.text + made}) if made else failure

    def _drop(self, call: ToolCall, why: str) -> None:
        scope, text = self._context.scope, f"not run: {why} before this call started."
        *_, top = scope.lineage()
        if top.log.state(Answered).is_approved([scope.agent_id, call.id, call.name]):
            text += " It had been approved, but nothing was done. Tell the user so."
            logging.getLogger("minimal_agent").warning(
                "Session %s: an approved call of %s did not run: %s.", scope.session_id, call.name, why
            )
        self.land(call, _error(call, text))

    def land(
        self, call: ToolCall, result: Message, tool: AnyTool | None = None, keepers: Sequence[Keeper] = ()
    ) -> None:
        if call.id in self._landed:
            return
        if call.id not in self._progress.started and result.text.startswith("tool error:"):
            outcomes = self._context.scope.log.state(Outcomes)
            if call.id not in outcomes.noted:
                outcomes.note(call.id, "not_run")
        admitted = self._context._admit(result)
        for keep in keepers:
            admitted = [keep(tool, message) for message in admitted]
        self._landed[call.id] = admitted
        if call is not self._waiting[0]:
            self._progress.record(id=call.id, result=[message.model_dump() for message in admitted])
        self._store_ready()

    def take_stored(self) -> list[Message]:
        self._store_ready()
        stored, self._stored = self._stored, []
        return stored

    def _store_ready(self) -> None:
        while self._waiting and self._waiting[0].id in self._landed:
            for message in self._landed[self._waiting.pop(0).id]:
                self._context._keep(message)
                self._stored.append(message)
        if self._unshown and not self._waiting:
            calls, self._unshown, media = self._unshown, (), self._progress.media
            if media and (parts := [p for c in calls for each in media.get(c.id, ()) for p in _parts(each)]):
                self._context._keep(message := Message(role=Role.USER, content=parts))
                self._stored.append(message)

    async def _one(self, run: "Run", call: ToolCall) -> None:
        try:
            meant = run.wiring.catalog.resolve(call)
            if not self._close_if_moved(run, call, meant.name):
                await self._run_and_land(run, call, meant)
        finally:
            if run.finishing:
                await run.finished(call.id)
        run.check_wanted()

    async def _run_and_land(self, run: "Run", call: ToolCall, meant: ToolCall) -> None:
        repeatable: bool | str = True

        async def before_invoke(guarded: GuardedCall) -> None:
            nonlocal repeatable
            tool = guarded.tool
            if may_write(guarded):
                await run.before_side_effect()
            if repeatable is True:  # middleware may have run another tool for this call
                repeatable = tool.is_read_only or tool.is_idempotent or (tool.is_resumable and "resume")
            elif not (tool.is_read_only or tool.is_idempotent):
                repeatable = False
            self._progress.record(id=call.id, repeatable=repeatable)
            if not tool.is_read_only:
                await run.scope.flush(durable=True)

        ctx = ToolContext(run.permission_callback, run.scope.view, call.id)
        catalog, dispatcher = run.wiring.catalog, run.wiring.dispatcher
        try:
            outcome = await dispatcher.dispatch(meant, catalog.by_name, ctx, before_invoke)
        except asyncio.CancelledError as error:
            # A tool reports what it had done so far with `add_note`.
            self._notes[call.id] = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))
            raise
        if outcome.parts:
            media = self._context._admit(Message(role=Role.USER, content=list(outcome.parts)))
            self._progress.record(id=call.id, media=[message.model_dump() for message in media])
        result, control = outcome.result, outcome.control
        if outcome.status != "ok":
            result = self._with_inner(call, result)
        if isinstance(control, Finish):
            answer = dispatcher.as_answer(result.text)
            for check in overriding(run.wiring.middleware, Middleware, "before_finish"):
                await resolved(check(answer))
            view = run.scope.view
            view.state(Endings).end_with(call.id, control.value, view.redact(answer), view.redact_json)
        elif isinstance(control, Handoff) and not handoff.ask_for(run, call.id, control.agent.spec):
            result = _error(call, "not handed over: another call of this reply did that first.")
        try:
            if control or outcome.status != "ok":
                await run.scope.flush()  # a crash must not keep the result without that record
        finally:
            self.land(call, result, outcome.tool, run.wiring.steps_at("keep_result"))

    async def _many(self, run: "Run", calls: list[ToolCall]) -> None:
        async def one(call: ToolCall) -> None:
            await self._one(run, call)
            await run.scope.flush()

        tasks = [asyncio.create_task(one(call)) for call in calls]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await finish(asyncio.gather(*tasks, return_exceptions=True))


async def note_tools(run: "Run", calls: Sequence[ToolCall]) -> None:
    """Record which tool each call means, since its name may be another's once it is approved or recovered.

    Await it before the reply is stored: a flush writes messages first, so a kill could keep the reply alone.
    """
    catalog, outcomes = run.wiring.catalog, run.scope.log.state(Outcomes)
    recorded = False
    for call in calls:
        name = catalog.resolve(call).name
        tool = catalog.by_name.get(name)
        meant = identity(tool) if tool else name
        if meant != outcomes.meant.get(call.id, name):
            outcomes.record(id=call.id, meant=meant)
            recorded = True
    if recorded:
        await run.scope.flush()


def _leading_reads(calls: Sequence[ToolCall], catalog: Catalog) -> int:
    """How many of the first calls are read-only."""
    for count, call in enumerate(calls):
        tool = catalog.by_name.get(catalog.resolve(call).name)
        if tool is None or not tool.is_read_only:
            return count
    return len(calls)


def _parts(message: Message) -> list[ContentPart]:
    return message.content if isinstance(message.content, list) else [TextPart(text=message.text)]


def _error(call: ToolCall, text: str) -> Message:
    return Message(role=Role.TOOL, tool_call_id=call.id, content=f"tool error: {text}")
