"""Finding words in what the trace's rows do not carry: replies, arguments and results."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query

from minimal_agent.audit import Source, read_events
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins.compaction.offload.api import Offloaded, whole_from
from minimal_agent_plugins.server.api import JSON, Stored

router = APIRouter()

Text = tuple[str | None, str | None, str]
"""With the ids of its model call and its tool call."""


@router.get("/trace/search")
def search(root: Stored, words: Annotated[str, Query(max_length=200)] = "") -> JSON:
    """Each text that has any of the words, and which it has."""
    wanted, found = sorted(set(words.lower().split())), []
    for source in root.tree() if wanted else ():
        agent_id = source.directory.name if source.prefix != root.prefix else None
        for call_id, tool_id, text in (*_in_messages(source), *_in_inner_calls(source)):
            lowered = text.lower()
            if has := [word for word in wanted if word in lowered]:
                found.append({"agentId": agent_id, "callId": call_id, "toolCallId": tool_id, "words": has})
    return JSON({"found": found})


def _in_messages(source: Source) -> Iterator[Text]:
    responses = (each for each in read_events(source) if each.get("type") == "call.response")
    writers = {each["payload"].get("reply"): each.get("call_id") for each in responses}
    offloaded = source.log.state(Offloaded)
    askers: dict[str, str | None] = {}
    for line, message in enumerate(source.log.lines):
        if message is None:
            continue
        if line in writers:
            yield writers[line], None, message.text
        for call in message.tool_calls or ():
            askers[call.id] = writers.get(line)
            yield askers[call.id], call.id, _flat(call.arguments)
        # What a fork inherited has no rows.
        if (id := message.tool_call_id) and askers.get(id):
            yield askers[id], id, readable(whole_from(message.text, offloaded, source.blob))


def _in_inner_calls(source: Source) -> Iterator[Text]:
    for record in source.log.records:
        if record and record.type == "outcome" and (facts := record.data.get("inner")):
            yield None, record.data["id"], _flat([facts.get("arguments", ""), facts.get("text") or ""])


def _flat(value: Any) -> str:
    """Not as JSON, whose escapes would hide a quote or a backslash."""
    if isinstance(value, dict):
        return " ".join(f"{name} {_flat(each)}" for name, each in value.items())
    return " ".join(map(_flat, value)) if isinstance(value, list) else str(value)
