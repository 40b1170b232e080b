"""Rewind and fork over HTTP."""

from fastapi import APIRouter

from minimal_agent import LiveSession
from minimal_agent.session import past_runs
from minimal_agent_plugins.server.api import JSON, Body, Live

from .api import PlanChangedError, Rewinder
from .pending import PendingPlans

router = APIRouter(prefix="/api/sessions/{session_id}")


class Rewind(Body):
    to_run: int | None = None
    branch: int | None = None
    files: bool = True
    conversation: bool = True
    paths: list[str] | None = None
    dry_run: bool = False
    plan_id: str | None = None
    """The `id` of the plan that was shown. By default that of the last dry run, if it had these arguments."""


class Fork(Body):
    to_run: int | None = None


def _rewinder(live: LiveSession) -> Rewinder:
    return Rewinder(live.agent.session_manager, live)


@router.get("/branches")
async def branches(live: Live) -> JSON:
    return JSON({"runs": past_runs(live.session.history), "branches": await _rewinder(live).branches()})


@router.post("/rewind")
async def rewind(live: Live, body: Rewind) -> JSON:
    """Returns the plan and, unless it is a dry run, the branch whose checkout undoes it."""
    rewinder, target = _rewinder(live), body.model_dump(exclude={"dry_run", "plan_id"})
    pending = PendingPlans(live.session.view.state_dir, live.session_id, "http")
    await live.session.flush()
    plan, undo = await rewinder.plan(**target), None
    if body.dry_run:
        await pending.put(target, plan.id)
    else:
        shown = body.plan_id or await pending.id_for(target)
        if shown and shown != plan.id:
            raise PlanChangedError
        undo = None if plan.is_empty else await rewinder.apply(plan)
        await pending.clear()
    return JSON({"plan": plan, "rows": plan.rows(), "undo": undo})


@router.post("/fork", status_code=201)
async def fork(live: Live, body: Fork | None = None) -> JSON:
    await live.session.flush()
    return JSON({"session_id": await _rewinder(live).fork(to_run=body.to_run if body else None)}, 201)
