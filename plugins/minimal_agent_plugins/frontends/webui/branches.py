"""A session's branches as the page lists them, and the rewind that can still be undone."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from minimal_agent import Role
from minimal_agent.plugins import off_loop
from minimal_agent.session import History, Position, past_runs
from minimal_agent_plugins._shared.attached import typed_text
from minimal_agent_plugins._shared.history import BranchIndex
from minimal_agent_plugins.rewind.api import Branch, list_branches
from minimal_agent_plugins.server.api import JSON, Live

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)

PAGE = 50
PREVIEW = 200


@router.get("/branches")
async def branches(live: Live, before: Annotated[int | None, Query(ge=1)] = None) -> JSON:
    """The latest first, from below the number `before`."""

    def page(history: History) -> dict[str, Any]:
        earlier = [each for each in list_branches(history) if not before or each.number < before]
        index = BranchIndex(history)
        shown = [_shown(index, each) for each in reversed(earlier[-PAGE:])]
        return {"branches": shown, "more": len(earlier) > PAGE}

    return JSON(await off_loop(page, live.session.history))


@router.get("/undo")
async def undo(live: Live) -> JSON:
    return JSON({"undo": await off_loop(_last_rewind, live.session.history)})


def _last_rewind(history: History) -> dict[str, Any] | None:
    """The branch that it left, unless a run has begun since."""
    last_run = max((run.before.records for run in past_runs(history)), default=0)
    recent = [each for each in list_branches(history) if each.record > last_run]
    if not recent:
        return None
    last = recent[-1]
    took_back = [each for each in recent[-2:-1] if last.left_by == f"checkout of branch {each.number}"]
    was_undo = any(not _by_checkout(each) for each in took_back)
    return _shown(BranchIndex(history), last) | {"was_undo": was_undo}


def _by_checkout(branch: Branch) -> bool:
    return branch.left_by.startswith("checkout")


def _shown(index: BranchIndex, branch: Branch) -> dict[str, Any]:
    tip = branch.tip or Position(0, 0)
    last = next(index.latest_first(tip), None)
    prompt = next((typed_text(each) for each in index.latest_first(tip) if each.role is Role.USER), "")
    return {
        "number": branch.number,
        "messages": branch.messages,
        "files": branch.files,
        "interrupted": branch.interrupted,
        "by_checkout": _by_checkout(branch),
        "prompt": prompt[:PREVIEW],
        "reply": branch.last[:PREVIEW] if last and last.role is Role.ASSISTANT else "",
    }
