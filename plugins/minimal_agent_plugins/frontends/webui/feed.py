"""A live session's events as changes to the page."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from minimal_agent import Role
from minimal_agent.bus import Delta, Event, MessageAdded, QueueChanged
from minimal_agent.live import QuestionOpened, Snapshot
from minimal_agent.plugins import off_loop
from minimal_agent.session import Queued
from minimal_agent_plugins._shared.attached import typed_text
from minimal_agent_plugins.context.preferences.api import Preferences
from minimal_agent_plugins.server.live.api import SessionDriver

from . import shown
from .markdown import StreamedMarkdown
from .pages import last_page

FRAME_SECONDS = 0.04
HEARD_SECONDS = 1
_PASSED_ON = ("question.close", "error", "session_halted", "agent.spawn", "agent.end")
_PASSED_ON_FROM_TOP = ("run.start", "call.request", "call.response", "call.failed", "tool.start", "tool.end")

Change = dict[str, Any]


class _Draft:
    """The reply that is being written, and what the page has not been sent of it."""

    def __init__(self, text: str = "", reasoning: str = "") -> None:
        self.text, self.reasoning = text, reasoning
        self._markdown = StreamedMarkdown()

    async def take(self) -> Change:
        text, reasoning, self.text, self.reasoning = self.text, self.reasoning, "", ""
        rendered = await off_loop(self._markdown.add, text) if text else {}
        return {"type": "draft", "reasoning": reasoning, **rendered}


async def changes(live: SessionDriver) -> AsyncIterator[Change]:
    preferences = await live.session.provide(Preferences)
    async for change in _changes(live):
        if preferences and not preferences.get().reasoning_display:
            for each in (change, change.get("message", {}), *change.get("messages", ())):
                if each.get("reasoning"):
                    each["reasoning"] = "" if each is change else None
        yield change


async def _changes(live: SessionDriver) -> AsyncIterator[Change]:
    """Every connection starts from a snapshot, so none can lose or repeat text."""
    draft, heard_at = _Draft(), 0.0
    async for cursor, event in live.subscribe():
        if isinstance(event, Snapshot):
            draft = _Draft(event.partial_text, event.partial_reasoning)
            yield await _snapshot(live, event)
            if draft.text or draft.reasoning:
                yield await draft.take() | {"earlier": True}
        elif event.type == "idle":
            yield {"type": "idle", "can_retry": live.can_retry}
        elif isinstance(event, Delta):
            if event.chunk.void and not event.scope_id:
                draft = _Draft()
                yield {"type": "void"}
            elif not event.scope_id:
                draft.text += event.chunk.text
                draft.reasoning += event.chunk.reasoning
                # A model that writes a long tool call shows nothing, but is not silent.
                if not (draft.text or draft.reasoning) and time.monotonic() - heard_at > HEARD_SECONDS:
                    heard_at = time.monotonic()
                    yield {"type": "heard"}
        elif change := await _change(event):
            answered = isinstance(event, MessageAdded) and event.message.role is Role.ASSISTANT
            if answered or (event.type == "run.end" and not event.scope_id):
                draft = _Draft()
            yield change
        if (draft.text or draft.reasoning) and cursor == live.cursor:
            yield await draft.take()
            await asyncio.sleep(FRAME_SECONDS)


async def _change(event: Event) -> Change | None:
    if isinstance(event, QuestionOpened):
        return {"type": event.type, "question": await off_loop(shown.question, event.question)}
    if event.type in _PASSED_ON or (event.type in _PASSED_ON_FROM_TOP and not event.scope_id):
        return event.payload() | {"type": event.type}
    if event.scope_id:
        return None
    if isinstance(event, MessageAdded):
        return {"type": event.type, "message": await off_loop(shown.message, event.message, event.index)}
    if isinstance(event, QueueChanged):
        return {"type": event.type, "op": event.op, "item": _queued(event.item)}
    payload = event.payload()
    if event.type not in shown.NOTICES and not payload.keys() & {"markdown", "inner_call"}:
        return None
    card = await off_loop(shown.card, event.type, event.ts, payload)
    return {"type": "run.end" if event.type == "run.end" else "card", "card": card}


def _queued(item: Queued) -> dict[str, Any]:
    return {"id": item.id, "text": typed_text(item.message)[:300], "origin": item.origin, "wake": item.wake}


async def _snapshot(live: SessionDriver, snapshot: Snapshot) -> Change:
    messages = list(snapshot.messages)
    can_retry = live.can_retry
    await live.flush()

    def build() -> Change:
        page, record = last_page(live.session, messages)
        return {
            "type": "snapshot",
            **page,
            "questions": [shown.question(each) for each in snapshot.questions],
            "queue": [_queued(each) for each in snapshot.queue],
            "busy": snapshot.busy,
            "halted": snapshot.halted,
            "can_retry": can_retry,
            "call": record.call if snapshot.busy else None,
            "silent_for": time.monotonic() - live.feed.added_at,
        }

    return await off_loop(build)
