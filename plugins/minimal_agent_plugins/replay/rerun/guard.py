"""Keeps a rerun in its scratch copy."""

import os
from collections.abc import Sequence
from pathlib import Path

from minimal_agent import hookimpl
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, Allow, Ask, Deny, GuardedCall, ToolGuard, Verdict
from minimal_agent_plugins.environment.api import Environment

from .turn import moving

OUTSIDE = "This is a rerun, and the call could have effects outside its scratch copy."
_ASK = Ask(OUTSIDE, "No earlier permission holds in a rerun.")


class ScratchGuard(ToolGuard):
    """What stays in the copy goes ahead. All else is asked about, whatever a rule or an answer allowed."""

    knows_origins = True

    def __init__(self, scratch: Path, originals: Sequence[str]) -> None:
        self._scratch, self._originals = scratch, originals
        self._without_originals = moving(originals, "")

    async def check(self, call: GuardedCall) -> Verdict | None:
        tool = call.tool
        accesses = list(tool.accesses(call.args, call.ctx))
        if not accesses:
            # Memories are kept by workspace, and sub-agents pass this same guard.
            is_ours = type(tool).__module__.startswith("minimal_agent_plugins.")
            stays = is_ours and (tool.category == "memory" or tool.name == "spawn_agents")
            if not stays:
                return None if tool.is_read_only and not call.needs_permission else _ASK
        environment = await call.ctx.session.provide(Environment)  # type: ignore[type-abstract]
        runs = any(each.kind == "run" for each in accesses)
        confined = bool(runs and environment and await environment.sandboxed())
        found = await off_loop(lambda: [self._rule_on(each, confined) for each in accesses])
        if denied := next((each for each in found if isinstance(each, Deny)), None):
            return denied
        # A tool of the user's may do more than write the path that it declares.
        if any(found) or (call.needs_permission and tool.category not in ("files", "shell", "memory")):
            return _ASK
        return Allow()

    def _rule_on(self, access: Access, confined: bool) -> Ask | Deny | None:
        if access.kind in ("read", "search"):
            return None
        if access.kind not in ("write", "outside", "run"):
            return _ASK
        target = "" if access.kind == "run" else os.path.expanduser(access.target)  # noqa: PTH111
        path = Path(os.path.realpath(Path(access.root or self._scratch, target)))
        refusal = Deny(f"this is a rerun, which leaves that folder alone. Work in {self._scratch}.")
        if not path.is_relative_to(self._scratch):
            overlaps = any(
                path.is_relative_to(old) or Path(old).is_relative_to(path) for old in self._originals
            )
            return refusal if overlaps else _ASK
        if access.kind == "run" and not confined:
            elsewhere = access.target.replace(str(self._scratch), "")
            return refusal if self._without_originals(elsewhere) != elsewhere else _ASK
        return None


class ScratchPlugin:
    name = "rerun scratch"

    def __init__(self, guard: ScratchGuard) -> None:
        self._guard = guard

    @hookimpl
    def register_tool_guards(self) -> list[object]:
        return [self._guard]
