"""The list of sessions: its pages, its search, and their names and pins."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import Field, TypeAdapter, ValidationError

from minimal_agent.plugins import off_loop
from minimal_agent_plugins.server.api import JSON, Body, Hosted

from .catalog import Catalog, Filters, Place
from .contents import fold

router = APIRouter(prefix="/ui", include_in_schema=False)

KEPT_SECONDS = 600
_PLACE: TypeAdapter[Place] = TypeAdapter(Place)


class NewLabels(Body):
    name: str | None = Field(default=None, max_length=200)
    """An empty one gives the session its own title back."""
    pinned: bool | None = None


async def _catalog(request: Request, host: Hosted) -> Catalog:
    """The owner's. It is dropped when they have not used it for a while."""
    state = request.app.state
    if not hasattr(state, "catalogs"):
        state.catalogs = {}
    catalog: Catalog
    if host.owner in state.catalogs:
        catalog, expiry = state.catalogs[host.owner]
        expiry.cancel()
    else:
        catalog = Catalog(state.host, host.owner)
    expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, state.catalogs.pop, host.owner)
    state.catalogs[host.owner] = catalog, expiry
    return catalog


OwnCatalog = Annotated[Catalog, Depends(_catalog)]


async def _filters(
    q: Annotated[str, Query(max_length=500)] = "",
    errors: bool = False,
    tool: str = "",
    min_cost: Annotated[float, Query(ge=0)] = 0,
) -> Filters:
    return Filters(fold(q).split(), errors, tool.strip(), min_cost)


@router.get("/sessions/list")
async def sessions(
    request: Request,
    host: Hosted,
    catalog: OwnCatalog,
    filters: Annotated[Filters, Depends(_filters)],
    after: str = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    current: str = "",
) -> JSON:
    """`current` names a session whose row is wanted too, wherever it is in the list."""
    try:
        place = _PLACE.validate_json(after) if after else None
    except ValidationError:
        raise HTTPException(400, "Give after the value of next from the page before.") from None
    # Every owner's, since in a fleet `host.busy` reads all of this one's sessions. Only rows use it.
    busy = await request.app.state.host.busy()
    asking = {live.session_id: bool(live.questions) for live in host.sessions}
    if current in asking:
        await host.flush(current)
    await off_loop(catalog.update, {*asking, current} - {""}, busy)
    rows, last = await off_loop(catalog.page, filters, place, limit)
    shown = await off_loop(catalog.row, current)

    def with_activity(row: dict[str, Any]) -> dict[str, Any]:
        session_id = row["session_id"]
        waiting = asking.get(session_id, row["status"] == "waiting")
        return row | {"busy": session_id in busy, "needs_you": waiting}

    return JSON(
        {
            "sessions": [with_activity(row) for row in rows],
            "next": _PLACE.dump_json(last).decode() if last else None,
            "current": with_activity(shown) if shown else None,
        }
    )


@router.post("/sessions/{session_id}/labels")
async def label(session_id: str, body: NewLabels, host: Hosted, catalog: OwnCatalog) -> JSON:
    await host.locate(session_id)
    if body.name:
        body.name = " ".join(body.name.split())
    return JSON(await off_loop(catalog.label, session_id, body.model_dump(exclude_none=True)))
