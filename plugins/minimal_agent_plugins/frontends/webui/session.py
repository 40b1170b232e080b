"""What the page asks about one session."""

from itertools import pairwise
from typing import Any

from fastapi import APIRouter, Response
from pydantic import Field

from minimal_agent import LiveSession, Role
from minimal_agent.audit import Source, read_agent_meta
from minimal_agent.llm import Models
from minimal_agent.plugins import off_loop
from minimal_agent.session import past_runs
from minimal_agent_plugins._shared.event_text import RELAYED
from minimal_agent_plugins.budget.api import Spending
from minimal_agent_plugins.compaction.api import context_use
from minimal_agent_plugins.server.api import JSON, MAX_TEXT, Body, Live, event_stream

from .feed import changes
from .markdown import render

router = APIRouter(prefix="/ui", include_in_schema=False)


class Text(Body):
    text: str = Field(max_length=MAX_TEXT)


@router.post("/markdown")
def markdown(body: Text) -> JSON:
    return JSON({"html": render(body.text)})


@router.get("/sessions/{session_id}/changes")
async def stream(live: Live) -> Response:
    return event_stream((None, "message", change) async for change in changes(live))


@router.get("/sessions/{session_id}/status")
async def status(live: Live) -> JSON:
    session = live.session
    await live.flush()
    models, spending = await session.provide(Models), await session.provide(Spending)
    caps = await spending.status(live.agent.name) if spending else []
    use = await context_use(live.agent, session) if "compaction" in live.agent.runtime.plugins.names else None
    return JSON(
        {
            "model": (models.current if models else live.agent.llm).model,
            "usage": session.usage,
            "caps": [cap._asdict() for cap in caps],
            "context": {"tokens": use.tokens, "window": use.window} if use else None,
            "runs": await off_loop(_runs, live),
            "agents": await off_loop(_agents, Source.of(session)),
        }
    )


def _runs(live: LiveSession) -> list[dict[str, Any]]:
    """The live branch's runs, each with the line of the message that started it. Notes come before that."""
    lines = live.session.history.lines
    runs = past_runs(live.session.history)
    bounds = pairwise([*(run.before.messages for run in runs), len(lines)])
    found = []
    for run, (start, end) in zip(runs, bounds, strict=True):
        for line in range(start, end) if run.live else ():
            if (each := lines[line]) and each.role is Role.USER and each.text == run.prompt:
                relayed = bool(RELAYED.match(run.prompt))
                found.append({"number": run.number, "run_id": run.run_id, "line": line, "relayed": relayed})
                break
    return found


def _agents(source: Source) -> list[dict[str, Any]]:
    found = [
        meta | {"agents": _agents(child)} for child in source.children() if (meta := read_agent_meta(child))
    ]
    return sorted(found, key=lambda meta: str(meta.get("created_at")))
