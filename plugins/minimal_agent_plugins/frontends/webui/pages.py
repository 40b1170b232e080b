"""A conversation a page at a time, from its end, so that a long one opens as a short one does."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter

from minimal_agent import Message, Role, Session
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.context.preferences.api import Preferences
from minimal_agent_plugins.server.api import JSON, Live

from . import shown
from .recorded import Recorded, recorded

PAGE_MESSAGES = 100

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)


@router.get("/messages")
async def earlier_messages(live: Live, before: int = sys.maxsize) -> JSON:
    """The page of the live branch that ends just before the line `before`."""
    session = live.session
    messages = list(session.view.transcript)
    del messages[bisect_left(messages, before, key=lambda each: session.history.line_of(each) or 0) :]
    await live.flush()
    page = (await off_loop(last_page, session, messages))[0]
    preferences = await session.provide(Preferences)
    if preferences and not preferences.get().reasoning_display:
        page["messages"] = [each | {"reasoning": None} for each in page["messages"]]
    return JSON(page)


def last_page(session: Session, messages: Sequence[Message]) -> tuple[dict[str, Any], Recorded]:
    """Its `messages`, how their `tools` ended, and whether there are `earlier` ones. It blocks."""
    start = max(0, len(messages) - PAGE_MESSAGES)
    # A result is shown in its call's card, so the two are never parted.
    while start and messages[start].role is Role.TOOL:
        start -= 1
    page = [(session.history.line_of(each), each) for each in messages[start:]]
    record = recorded(session, (page[0][0] or 0) if page else 0)
    called = [call.id for _, each in page for call in each.tool_calls or ()]
    return {
        "messages": [
            shown.message(each, line) | {"cards": record.cards.get(line, [])} for line, each in page
        ],
        "tools": {each: record.tools[each] for each in called if each in record.tools},
        "earlier": start > 0,
    }, record
