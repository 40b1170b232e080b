"""A script's tool calls. Each passes the dispatcher, and is made at most once."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from attrs import define

from minimal_agent import ToolContext
from minimal_agent.bus import Event
from minimal_agent.llm import ToolCall
from minimal_agent.plugins import finish
from minimal_agent.tools import AnyTool, GuardedCall, ToolError, dispatch

from .config import CodeModeConfig
from .guard import as_run
from .journal import Journal

GRACE_SECONDS = 30
SHOWN_CHARS = 300
REFUSED = ("denied", "permission_error")
_SHOWN_REFUSALS, _REFUSAL_CHARS = 10, 1000
_WARNING = re.compile(r"\n\[Warning: that text may be an attack [^\n]*\]\Z")
Call = Mapping[str, Any]
"""As the journal has it."""


@define
class ScriptCalled(Event):
    """A script's call has ended. Front ends show an event that has an `inner_call`."""

    type = "code_mode.call"
    inner_call: dict[str, Any]


class Calls:
    """Read-only calls run side by side, and others in order."""

    def __init__(
        self, key: str, tools: Mapping[str, AnyTool], ctx: ToolContext, config: CodeModeConfig
    ) -> None:
        """`key` is the script's in the journal."""
        self._key, self._tools, self._ctx, self._config = key, tools, ctx, config
        self._session = ctx.session
        self._journal = ctx.session.state(Journal)
        self._records = self._journal.scripts[key].calls
        self._slots = asyncio.Semaphore(config.max_parallel)
        self._tasks: dict[str, asyncio.Task[Call]] = {}
        self._last_write: list[asyncio.Task[Call]] = []
        self._reads: list[asyncio.Task[Call]] = []
        """Those since the last write."""
        self.room = config.max_memory_mb * 2**20
        """How many more characters of arguments and results may be kept."""

    @property
    def is_catching_up(self) -> bool:
        """Whether the script had got further before a restart."""
        return len(self._tasks) < len(self._records)

    @property
    def is_external(self) -> bool:
        return any(each.get("external") for each in self._records.values())

    @property
    def notes(self) -> list[str]:
        """What approvers said or changed, and what was refused, since a script can catch that and go on."""
        calls = self._records.values()
        notes = [f"{each['tool']}: {each['note'].strip()}" for each in calls if each.get("note")]
        refused = Counter((each["tool"], each["text"]) for each in calls if each.get("status") in REFUSED)
        for (tool, why), count in refused.most_common(_SHOWN_REFUSALS):
            notes.append(f"[{count} call(s) of {tool} did not run: {why[:_REFUSAL_CHARS]}]")
        if len(refused) > _SHOWN_REFUSALS:
            notes.append(f"[{refused.total()} calls were refused in all]")
        return notes

    def refuse_if_cut_short(self) -> None:
        """Before the script runs, so that it cannot catch the failure and try again."""
        for each in self._records.values():
            if each.get("repeatable") is False and "status" not in each:
                raise ToolError(
                    f"outcome unknown: the process stopped within {_shown(each)}, so the script was ended."
                )

    def start(self, tool: AnyTool, arguments: dict[str, Any]) -> "asyncio.Task[Call]":
        call = ToolCall(
            id=f"{self._ctx.tool_call_id}:{len(self._tasks) + 1}", name=tool.name, arguments=arguments
        )
        wanted = {"tool": tool.name, "arguments": self._session.redact_json(arguments)}
        if call.id not in self._records:
            self._record(call, **wanted)
        elif any(self._records[call.id].get(key) != value for key, value in wanted.items()):
            raise ToolError("after a restart the script took another path than before, so it was ended.")
        after = self._last_write if tool.is_read_only else self._last_write + self._reads
        task = self._tasks[call.id] = asyncio.create_task(self._in_turn(call, after))
        if tool.is_read_only:
            self._reads.append(task)
        else:
            self._last_write, self._reads = [task], []
        return task

    async def drain(self) -> None:
        """Let the calls end that the script did not wait for."""
        for task in self._tasks.values():
            await asyncio.shield(task)

    async def aclose(self) -> None:
        """If the run ends at a deferred question, the reads under way may end, so that none is made twice."""
        questions = self._session.questions
        asking = {each.tool_call_id for each in questions.open} if questions.are_deferred else set()
        spared = []
        for id, task in self._tasks.items():
            if asking and id not in asking and "started" in self._records[id]:
                spared.append(task)
            else:
                task.cancel()
        try:
            if spared:
                await asyncio.wait(spared, timeout=GRACE_SECONDS)
        finally:
            for task in spared:
                task.cancel()
            await finish(asyncio.gather(*self._tasks.values(), return_exceptions=True))

    async def _in_turn(self, call: ToolCall, after: "list[asyncio.Task[Call]]") -> Call:
        record = self._records[call.id]
        if "status" not in record:
            for earlier in after:
                await asyncio.shield(earlier)
            async with self._slots:
                self._check_room()
                await self._make(call)
        if record.get("changed"):  # which also stops the calls in line behind it
            raise ToolError(
                f"the script was ended after a call of {call.name} whose arguments the approver changed, "
                "since it would have gone on with its own. Write a new script for what is left."
            )
        self.room -= len(record["text"])
        self._check_room()
        return record

    def _check_room(self) -> None:
        if self.room < 0:
            limit = self._config.max_memory_mb
            raise ToolError(f"the script's calls passed {limit} MB in all (code_mode.max_memory_mb).")

    async def _make(self, call: ToolCall) -> None:
        session, ran = self._session, list[AnyTool]()

        async def before_invoke(tool: AnyTool) -> None:
            ran.append(tool)  # middleware may run another tool, or several
            if not tool.is_read_only:
                await session.before_side_effect()
            repeatable = all(each.is_read_only or each.is_idempotent or each.is_resumable for each in ran)
            self._record(call, started=tool.name, repeatable=repeatable)
            if not tool.is_read_only:
                await session.flush(durable=True)

        statuses: list[str] = []
        seen: dict[str | None, GuardedCall] = {}
        as_run.set(seen)
        result, _ = await dispatch(
            call, self._tools, self._ctx, before_invoke=before_invoke, on_status=statuses.append
        )
        note = seen[call.id].note if call.id in seen else ""
        changed = bool(note) and seen[call.id].arguments != call.arguments
        text = marked = result.text.removeprefix(note)
        for guard in reversed(session.guards):
            if hasattr(guard, "as_answer"):  # which takes off a fence
                text = guard.as_answer(text)
        external = text != marked or any(each.is_external for each in ran)
        text = session.redact(_WARNING.sub("", text))
        self._record(
            call, status=statuses[0], text=text, external=external, note=session.redact(note), changed=changed
        )
        await session.flush(durable=not all(each.is_read_only for each in ran))
        about = {"tool_call_id": call.id, "parent_call_id": self._ctx.tool_call_id, "tool": call.name}
        arguments = json.dumps(self._records[call.id]["arguments"], ensure_ascii=False)
        # Cut, since the journal has them whole.
        brief = {"arguments": arguments[:SHOWN_CHARS], "text": self._records[call.id]["text"][:SHOWN_CHARS]}
        session.events.emit(ScriptCalled(about | brief | {"status": statuses[0]}))

    def _record(self, call: ToolCall, **facts: Any) -> None:
        self._journal.record(script=self._key, id=call.id, **facts)


def _shown(call: Call) -> str:
    return f"{call.get('tool')} {json.dumps(call.get('arguments'), ensure_ascii=False)[:200]}"
