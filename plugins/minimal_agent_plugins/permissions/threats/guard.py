"""Fencing and flagging results, and narrowing once external text is in the conversation."""

from collections.abc import Mapping
from typing import Annotated, Any

from attrs import define
from pydantic import BaseModel

from minimal_agent.bus import Bus, Event
from minimal_agent.config import Narrow
from minimal_agent.plugins import off_loop
from minimal_agent.session import State
from minimal_agent.tools import AnyTool, GuardedCall, ToolGuard
from minimal_agent_plugins._shared.fencing import fence, readable, warned
from minimal_agent_plugins._shared.threat_scan import scan

_WITHHELD = ("shell", "memory", "delegation", "messaging", "install")


class ThreatsConfig(BaseModel, defer_build=True):
    narrow_when_untrusted: Annotated[bool, Narrow(max)] = False


@define
class ThreatFlagged(Event):
    type = "threat.flagged"
    tool_call_id: str | None
    kinds: list[str]


class Exposure(State):
    """Whether external text is in this branch. A summary may carry it on, so only a rewind clears it."""

    name = "threats.exposed"

    def reset(self) -> None:
        self.through: str | None = None

    def apply(self, data: Mapping[str, Any]) -> None:
        self.through = data["tool"]


class Threats(ToolGuard):
    def __init__(self, config: ThreatsConfig, exposure: Exposure, bus: Bus) -> None:
        self._config = config
        self._exposure = exposure
        self._bus = bus

    @property
    def hiding_inputs(self) -> bool:
        return bool(self._exposure.through)

    def hides(self, tool: AnyTool) -> str | None:
        if (
            self._config.narrow_when_untrusted
            and self._exposure.through
            and tool.category in _WITHHELD
            and not tool.is_read_only
        ):
            return (
                f"{tool.name} is withheld by threats.narrow_when_untrusted, since {self._exposure.through} "
                "brought in external text. A new session, or a rewind to before that, lifts it."
            )
        return None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        tool = call.tool
        if tool.is_from_user:
            return result
        is_command = tool.category == "shell"
        external = tool.is_external or (
            is_command and any(each.kind == "network" for each in tool.accesses(call.args, call.ctx))
        )
        found = await off_loop(scan, result) if len(result) > 8192 else scan(result)
        if external:
            if not self._exposure.through:
                self._exposure.record(tool=tool.name)
            failure = "tool error: " if result.startswith("tool error: ") else ""
            result = failure + fence(result.removeprefix(failure), tool.name)
        if found:
            self._bus.emit(ThreatFlagged(call.ctx.tool_call_id, found))
            result = warned(result, found)
        return result

    def as_answer(self, result: str) -> str:
        return readable(result)
