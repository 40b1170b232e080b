"""One tool call: its arguments and its result."""

from itertools import islice, takewhile
from typing import Any

from fastapi import APIRouter

from minimal_agent import Message, Role
from minimal_agent.audit import Source, read_events
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins.compaction.offload.api import Offloaded, whole_from
from minimal_agent_plugins.server.api import JSON, AgentStored

router = APIRouter()


@router.get("/tool-call")
def tool_call(source: AgentStored, id: str = "", call_id: str = "") -> JSON:
    """A provider may use an id twice, so `call_id` says which model call asked for it."""
    events = [each for each in read_events(source) if not call_id or each.get("call_id") == call_id]
    replies = [each["payload"].get("reply") for each in events if each.get("type") == "call.response"]
    first = replies[0] if call_id and replies and isinstance(replies[0], int) else 0
    return JSON({"tool": _asked_by_model(source, id, first) or _asked_by_tool(source, id, first)})


def _asked_by_model(source: Source, id: str, first: int) -> dict[str, Any] | None:
    lines = (each for each in islice(source.log.lines, first, None) if each)
    for message in lines:
        for call in message.tool_calls or ():
            if call.id == id:
                batch = takewhile(lambda each: each.role is not Role.ASSISTANT, lines)
                result = next((each for each in batch if each.tool_call_id == id), None)
                return {"arguments": call.arguments} | _result(source, result)
    return None


def _result(source: Source, message: Message | None) -> dict[str, Any]:
    if message is None:
        return {"result": None}
    text = whole_from(message.text, source.log.state(Offloaded), source.blob)
    return {"result": readable(text), "is_shortened": text != message.text}


def _asked_by_tool(source: Source, id: str, first: int) -> dict[str, Any] | None:
    """No message holds such a call. The journal has it, with the start of its result."""
    facts: dict[str, Any] = {}
    for record in source.log.records:
        if record and record.at > first and record.data.get("id") == id and "inner" in record.data:
            facts |= record.data["inner"]
            if facts.get("text") is not None:
                break
    return {"arguments": facts.get("arguments", {}), "result": facts.get("text")} if facts else None
