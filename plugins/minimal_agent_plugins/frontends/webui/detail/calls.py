"""One model call: what it was sent, what of that is new, and what came back."""

from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import unified_diff
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query

from minimal_agent import Message, Role
from minimal_agent.audit import (
    CallReader,
    CallView,
    ReconstructedCall,
    Source,
    read_call_records,
    read_events,
    request_lines,
)
from minimal_agent.plugins import off_loop
from minimal_agent.session import SessionNotFoundError
from minimal_agent_plugins._shared.audit.runs import call_view
from minimal_agent_plugins.server.api import JSON, AgentStored, Hosted, Stored

from ..literal import diff_html
from .saving import CaseFolder

PAGE = 40
MAX_DIFFED_LINES = 2_000

router = APIRouter()


@router.get("/calls/{call_id}")
def call(
    source: AgentStored, folder: CaseFolder, call_id: str, start: Annotated[int | None, Query(ge=0)] = None
) -> JSON:
    """With a page of its messages: from `start`, or else from the first that the call before lacked."""
    reader = CallReader(source)
    view = call_view(source, reader, call_id)
    sent, before = view.input, _call_before(source, reader, call_id)
    new = _missing_from(before.messages if before else (), sent.messages)
    if start is None:
        start = min(new, default=max(0, len(sent.messages) - 1))
    page = enumerate(sent.messages[start : start + PAGE], start)
    return JSON(
        outcome(view)
        | {
            "verified": sent.verified,
            "unverified_reason": sent.unverified_reason,
            "sha256": sent.recorded_sha256,
            "tools": sent.tools or [],
            "total": len(sent.messages),
            "start": start,
            "page": PAGE,
            "messages": [plain(each) | {"new": bool(before) and at in new} for at, each in page],
            "can_add_case": folder is not None,
        }
    )


@router.get("/calls/{call_id}/diff")
def diff(source: AgentStored, call_id: str) -> JSON:
    """From the call before. The messages that both have are left out."""
    reader = CallReader(source)
    new, old = reader.call(call_id), _call_before(source, reader, call_id)
    if old is None:
        return JSON({"html": None})
    before, after = _own_lines(old, new), _own_lines(new, old)
    if min(len(before), len(after)) > MAX_DIFFED_LINES:
        lines = [f"-{line}" for line in before] + [f"+{line}" for line in after]
    else:
        lines = list(unified_diff(before, after, lineterm=""))[2:]
    return JSON({"html": diff_html("\n".join(lines) or "Nothing differs.")})


@router.get("/calls/{call_id}/body")
def body(source: AgentStored, call_id: str) -> JSON:
    return JSON({"text": CallReader(source).call(call_id).body.decode(errors="replace")})


@router.get("/calls/{call_id}/whole")
def whole(source: AgentStored, call_id: str) -> JSON:
    return JSON(call_view(source, CallReader(source), call_id))


@router.get("/messages/{line}/call")
async def call_of_message(session_id: str, source: Stored, host: Hosted, line: int) -> JSON:
    """The call that wrote a reply. A fork's inherited replies are on the record of an earlier session."""
    if found := await off_loop(_call_replying, source, {line}, None):
        return JSON({"session_id": session_id} | found)
    reply, run_id = await off_loop(_reply_and_run, source, line)
    seen = {session_id}
    _, meta = await host.locate(session_id)
    while reply and (parent := meta.forked_from) and parent not in seen:
        seen.add(parent)
        try:
            name, meta = await host.locate(parent)
        except SessionNotFoundError:
            raise HTTPException(404, "Its call was in the original session, which is gone.") from None
        earlier = Source.of(host.agents[name].session_manager.records(parent))
        if found := await off_loop(
            _call_replying, earlier, await off_loop(_lines_of, earlier, reply), run_id
        ):
            return JSON({"session_id": parent} | found)
    raise HTTPException(404, "No model call on the record wrote this message.")


def outcome(view: CallView) -> dict[str, Any]:
    """How a call went, without its input."""
    return {
        "call_id": view.call_id,
        "run_id": view.input.run_id,
        "model": view.input.model,
        "reply": plain(view.response) if view.response else None,
        "usage": view.usage,
        "latency_ms": view.latency_ms,
        "errors": view.errors,
    }


def plain(message: Message) -> dict[str, Any]:
    """Media is only named, since its data may be megabytes."""
    parts = message.content if isinstance(message.content, list) else ()
    return {
        "role": message.role,
        "text": message.text,
        "reasoning": message.reasoning,
        "media": [
            part.type.removesuffix("_url").removeprefix("input_") for part in parts if part.type != "text"
        ],
        "calls": message.tool_calls or [],
    }


def _call_before(source: Source, reader: CallReader, call_id: str) -> ReconstructedCall | None:
    """In the conversation. A side call, such as a summary's, is no part of that."""
    turns = [each.get("call_id") for each in read_call_records(source) if "purpose" not in each]
    at = turns.index(call_id) if call_id in turns else 0
    return reader.call(str(turns[at - 1])) if at else None


def _missing_from(others: Sequence[Message], messages: Sequence[Message]) -> set[int]:
    """The places of those `messages` that are not among the `others`."""

    def identity(each: Message) -> Hashable:
        return each.role, each.text, each.tool_call_id, tuple(call.id for call in each.tool_calls or ())

    spare, missing = Counter(map(identity, others)), set()
    for at, key in enumerate(map(identity, messages)):
        spare[key] -= 1
        if spare[key] < 0:
            missing.add(at)
    return missing


def _own_lines(call: ReconstructedCall, other: ReconstructedCall) -> list[str]:
    messages = [call.messages[at] for at in sorted(_missing_from(other.messages, call.messages))]
    tools = [each for each in call.tools or () if each not in (other.tools or ())]
    return [f"[model] {call.model} ({call.backend})", *request_lines(tools, messages)]


def _call_replying(source: Source, lines: set[int], run_id: str | None) -> dict[str, str] | None:
    for event in read_events(source):
        match event:
            case {"type": "call.response", "payload": {"reply": int(line)}} if line in lines:
                if run_id in (None, event["run_id"]):
                    return {"call_id": event["call_id"], "run_id": event["run_id"]}
    return None


def _reply_and_run(source: Source, line: int) -> tuple[Message | None, str | None]:
    log = source.log
    message = log.lines[line] if 0 <= line < len(log.lines) else None
    runs = [each.data for each in log.records if each and each.type == "run" and each.at <= line]
    begun = [each.get("id") for each in runs if each.get("status") == "running"]
    return message if message and message.role is Role.ASSISTANT else None, begun[-1] if begun else None


def _lines_of(source: Source, message: Message) -> set[int]:
    return {line for line, each in enumerate(source.log.lines) if each == message}
