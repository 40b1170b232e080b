"""The record of a session's calls, a piece at a time."""

from fastapi import APIRouter, HTTPException

from minimal_agent.audit import diff_calls, read_call_records, reconstruct_call, single_run
from minimal_agent_plugins.server.api import JSON, AgentStored, as_data

from .literal import diff_html

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)


@router.get("/runs/{run_id}")
def timeline(source: AgentStored, run_id: str) -> JSON:
    """Without the calls' input, which grows with the square of a run's length."""
    run = single_run(source, run_id)
    if run is None:
        raise HTTPException(404, f"There is no run {run_id!r}.")
    return JSON({"calls": [as_data(each) | {"input": None} for each in run.calls], "reason": run.reason})


@router.get("/calls/{call_id}")
def call(source: AgentStored, call_id: str) -> JSON:
    found = reconstruct_call(source, call_id)
    ids = [record.get("call_id") for record in read_call_records(source)]
    diff = None
    if at := ids.index(call_id):
        previous = reconstruct_call(source, str(ids[at - 1]))
        diff = diff_html("\n".join(diff_calls(previous, found, messages=True)[2:]))
    body = found.body.decode(errors="replace")
    return JSON(as_data(found) | {"body": body, "diff": diff})
