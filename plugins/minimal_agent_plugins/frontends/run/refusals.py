"""Collecting the calls that were refused, from a session's events."""

from collections.abc import Iterable

from minimal_agent import Message
from minimal_agent.bus import Event, MessageAdded, ToolEnded
from minimal_agent.llm import ToolCall

from .report import Denied


class Refusals:
    def __init__(self, earlier: Iterable[Message]) -> None:
        """`earlier` is the transcript so far, whose last calls may yet be run."""
        self.denied: list[Denied] = []
        self._calls: dict[tuple[str | None, str | None], ToolCall] = {
            (None, call.id): call for message in earlier for call in message.tool_calls or ()
        }

    def take(self, event: Event) -> None:
        if isinstance(event, ToolEnded) and event.status in ("denied", "permission_error"):
            call = self._calls.get((event.scope_id, event.tool_call_id))
            self.denied.append(
                Denied(event.name, event.tool_call_id, event.scope_id, call.arguments if call else None)
            )
        elif isinstance(event, MessageAdded):
            message = event.message
            self._calls |= {(event.scope_id, call.id): call for call in message.tool_calls or ()}
            for each in self.denied:
                if (each.agent_id, each.tool_call_id) == (event.scope_id, message.tool_call_id):
                    each.reason = message.text.removeprefix("permission denied: ")
