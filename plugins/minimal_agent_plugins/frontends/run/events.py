"""The lines of `--events`. Their shape is a promise to scripts, so it does not follow the bus's classes."""

from contextlib import suppress
from typing import Any

from minimal_agent import Message, Role
from minimal_agent.bus import CallCharged, CallFailed, CallResponded, Event, MessageAdded, ToolEnded
from minimal_agent.cli import echo_json
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.compaction.api import Compacted

from .report import spent

VERSION = 1


class EventLines:
    def __init__(self, earlier: list[Message]) -> None:
        """`earlier` is the transcript so far, whose last calls may yet be run."""
        self._names: dict[tuple[str | None, str | None], str] = {
            (None, call.id): call.name for message in earlier for call in message.tool_calls or ()
        }
        self._statuses: dict[tuple[str | None, str | None], str] = {}

    def start(self, session_id: str) -> None:
        _print("start", version=VERSION, session_id=session_id)

    def show(self, event: Event) -> None:
        agent_id = event.scope_id
        if isinstance(event, CallResponded | CallFailed | CallCharged) and event.usage:
            _print("usage", agent_id=agent_id, **spent(event.usage))
        match event:
            case CallFailed() if event.retry_in is not None:
                _print(
                    "retry",
                    agent_id=agent_id,
                    error=event.error,
                    seconds=event.retry_in,
                    fallback=event.fallback,
                )
            case Compacted():
                sizes = {"tokens_before": event.tokens_before, "tokens_after": event.tokens_after}
                _print("compacted", agent_id=agent_id, **sizes)
            case ToolEnded():
                self._statuses[agent_id, event.tool_call_id] = event.status
            case MessageAdded() if event.message.role is Role.ASSISTANT:
                self._reply(event.message, agent_id)
            case MessageAdded() if event.message.role is Role.TOOL:
                self._result(event.message, agent_id)
            case _ if hasattr(event, "inner_call"):
                _print("inner_call", agent_id=agent_id, **event.inner_call)

    def _reply(self, message: Message, agent_id: str | None) -> None:
        for use in message.provider_tool_uses or ():
            _print("provider_tool_use", agent_id=agent_id, **use.model_dump())
        if message.text:
            _print("message", agent_id=agent_id, text=message.text)
        for citation in message.citations or ():
            _print("citation", agent_id=agent_id, **citation.model_dump())
        for call in message.tool_calls or ():
            self._names[agent_id, call.id] = call.name
            _print(
                "tool_call", agent_id=agent_id, tool_call_id=call.id, tool=call.name, arguments=call.arguments
            )

    def _result(self, message: Message, agent_id: str | None) -> None:
        key, text = (agent_id, message.tool_call_id), readable(message.text)
        status = self._statuses.pop(key, None)  # the call that gives the answer has none
        ok = status == "ok" if status else not text.startswith(FAILURES)
        tool = self._names.pop(key, None)
        _print("tool_result", agent_id=agent_id, tool_call_id=key[1], tool=tool, ok=ok, text=text)


def _print(kind: str, **fields: Any) -> None:
    with suppress(BrokenPipeError):  # a reader that has left does not stop the work
        echo_json({"type": kind, **fields})
