"""Rewind and fork over HTTP."""

from fastapi import APIRouter

from minimal_agent import LiveSession
from minimal_agent_plugins.server.api import JSON, Body, Live

from .api import Rewinder

router = APIRouter(prefix="/api/sessions/{session_id}")


class Rewind(Body):
    to_run: int | None = None
    branch: int | None = None
    files: bool = True
    conversation: bool = True
    dry_run: bool = False


class Fork(Body):
    to_run: int | None = None


def _rewinder(live: LiveSession) -> Rewinder:
    return Rewinder(live.agent.session_manager, live)


@router.get("/branches")
async def branches(live: Live) -> JSON:
    return JSON({"runs": live.session.history.runs(), "branches": await _rewinder(live).branches()})


@router.post("/rewind")
async def rewind(live: Live, body: Rewind) -> JSON:
    """Returns the plan and, unless it is a dry run, the branch whose checkout undoes it."""
    plan = await _rewinder(live).plan(**body.model_dump(exclude={"dry_run"}))
    undo = None if body.dry_run or plan.is_empty else await _rewinder(live).apply(plan)
    return JSON({"plan": plan, "undo": undo})


@router.post("/fork", status_code=201)
async def fork(live: Live, body: Fork | None = None) -> JSON:
    await live.session.scope.flush()
    return JSON({"session_id": await _rewinder(live).fork(to_run=body.to_run if body else None)}, 201)
