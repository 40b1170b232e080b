"""What a snapshot needs of a session's record. It blocks: call it off the loop."""

from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from attrs import define, field

from minimal_agent import Session
from minimal_agent.audit import Source

from . import shown


@define
class Recorded:
    cards: dict[int | None, list[dict[str, Any]]] = field(factory=dict)
    """By the transcript line that they follow, so that they rewind with it."""
    tools: dict[str, dict[str, Any]] = field(factory=dict)
    """How each tool call ended, by its id."""
    call: dict[str, Any] | None = None
    """The model call that has not ended. It has the failure of its last attempt, if that is why it waits."""


def recorded(session: Session, first_line: int) -> Recorded:
    """Of the transcript from this line on."""
    found, history = Recorded(), session.history
    # A stopped run keeps its partial reply, which no event names.
    records = takewhile(lambda each: each.at >= first_line, filter(None, reversed(history.journal)))
    ends = {each.data.get("id"): each.at - 1 for each in reversed(list(records)) if each.type == "run"}
    line = -1
    ending: list[dict[str, Any]] = []
    """The cards whose last says why the latest run ended."""
    for event in _events_from(Source.of(session), first_line):
        kind, ts, payload = event.get("type", ""), event.get("ts", ""), event.get("payload") or {}
        match kind, payload:
            case "run.start" | "call.request", {"store_len": int(count)}:
                line, found.call = count - 1, {} if kind == "call.request" else None
            case "call.response", _:
                line, found.call = reply if isinstance(reply := payload.get("reply"), int) else line, None
            case "call.failed", _:
                found.call = _next_attempt(ts, payload)
            case "tool.start", {"tool_call_id": str(call_id)}:
                found.tools.pop(call_id, None)  # it begins again, after it waited for an answer
            case "tool.end", {"tool_call_id": str(call_id)}:
                found.tools[call_id] = payload
            case "run.end", _:
                line, found.call, ending = ends.get(event.get("run_id"), line), None, []
                if card := shown.card(kind, ts, payload):
                    ending = found.cards.setdefault(line, [])
                    ending.append(card)
            case "turn.retried", _:
                del ending[-1:]
                ending = []
            case _ if card := shown.card(kind, ts, payload):
                found.cards.setdefault(line, []).append(card)
    # A shutdown cancels a call without giving it a result, and the restart takes it up again.
    answered = {each.tool_call_id for each in history.lines[first_line:] if each}
    found.tools = {
        id: end for id, end in found.tools.items() if id in answered or end.get("status") != "cancelled"
    }
    return found


def _events_from(source: Source, line: int) -> list[dict[str, Any]]:
    """Those since the last run or call that began before this line was written."""
    events = []
    for event in source.latest_first("events.jsonl"):
        events.append(event)
        if event.get("type") in ("run.start", "call.request"):
            count = (event.get("payload") or {}).get("store_len")
            if isinstance(count, int) and count <= line:
                break
    return events[::-1]


def _next_attempt(ts: str, failure: dict[str, Any]) -> dict[str, Any] | None:
    if (wait := failure.get("retry_in")) is None:
        return failure if failure.get("fallback") else None
    return failure | {"retry_in": wait - (datetime.now(UTC) - datetime.fromisoformat(ts)).total_seconds()}
