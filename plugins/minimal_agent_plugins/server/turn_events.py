"""One turn, as the events of `POST /chat`."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from minimal_agent import Role
from minimal_agent.bus import (
    CallCharged,
    CallFailed,
    CallResponded,
    Delta,
    Event,
    MessageAdded,
    QueueChanged,
    RunEnded,
)
from minimal_agent.live import Idle, QuestionOpened, Snapshot, TurnFailed
from minimal_agent.llm import Usage, add_usage

from .live.api import SessionDriver

_NAMES = {Role.ASSISTANT: "assistant", Role.TOOL: "tool_result"}


async def turn_events(
    live: SessionDriver, cursor: str | None, message_id: str
) -> AsyncIterator[tuple[None, str, Any]]:
    usage: Usage | None = None
    ours, status = False, "error"
    async for _, event in live.subscribe(cursor):
        if isinstance(event, Snapshot):
            ours = all(item.id != message_id for item in event.queue)
            yield None, "snapshot", event
        elif isinstance(event, QueueChanged) and event.item.id == message_id and not event.scope_id:
            ours = event.op == "take"
            if event.op == "cancel":
                status = "cancelled"
                break
        elif isinstance(event, CallResponded | CallFailed | CallCharged) and ours and event.usage:
            usage = add_usage(usage, event.usage)
        elif isinstance(event, RunEnded) and ours and not event.scope_id:
            status = event.status
            if status not in ("completed", "cancelled"):
                yield None, "error" if status == "error" else "stopped", {"detail": event.reason or status}
            break
        elif isinstance(event, TurnFailed) and (ours or not live.busy):
            yield None, "error", {"detail": event.error}
            break
        elif isinstance(event, QuestionOpened):
            yield None, "question", event.question
        elif ours and not event.scope_id:
            for name, data in _content(event):
                yield None, name, data
        if isinstance(event, Idle | Snapshot) and not live.busy:
            status = live.last.status if live.last and ours else status
            break
    await live.flush()
    yield None, "done", {"usage": usage, "status": status}


async def turn_over() -> AsyncIterator[tuple[None, str, Any]]:
    """For a message that was sent before. Its turn may have ended in any way."""
    yield None, "done", {"usage": None, "status": "duplicate"}


def _content(event: Event) -> Iterator[tuple[str, Any]]:
    if isinstance(event, Delta):
        chunk = event.chunk
        if chunk.void:
            yield "void", {}
        if chunk.reasoning:
            yield "reasoning", {"text": chunk.reasoning}
        if chunk.text:
            yield "delta", {"text": chunk.text}
        if chunk.tool_calls:
            yield "tool_call_delta", {"tool_calls": chunk.tool_calls}
    elif isinstance(event, MessageAdded) and event.message.role in _NAMES:
        yield _NAMES[event.message.role], event.message
    elif isinstance(event, MessageAdded) and isinstance(event.message.content, list):
        yield "user_parts", event.message
