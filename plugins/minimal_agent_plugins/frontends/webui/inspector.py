"""The record of a session's calls, a piece at a time."""

from fastapi import APIRouter, HTTPException

from minimal_agent.audit import single_run
from minimal_agent_plugins.server.api import JSON, AgentStored, as_data

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)


@router.get("/runs/{run_id}")
def timeline(source: AgentStored, run_id: str) -> JSON:
    """Without the calls' input, which grows with the square of a run's length."""
    run = single_run(source, run_id)
    if run is None:
        raise HTTPException(404, f"There is no run {run_id!r}.")
    return JSON({"calls": [as_data(each) | {"input": None} for each in run.calls], "reason": run.reason})
