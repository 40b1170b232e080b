"""Where the agents are served. The SDK is imported at the first request."""

from importlib import import_module

from fastapi import APIRouter, HTTPException, Request, Response

from minimal_agent import MissingExtraError
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.server.api import Hosted

from .threads import session_for

router = APIRouter(tags=["AG-UI"])


@router.post("/ag-ui/{agent}")
async def run(agent: str, host: Hosted, request: Request) -> Response:
    """Takes a `RunAgentInput`, and streams its events."""
    if agent not in host.agents:
        raise HTTPException(404, f"No agent is named {agent!r}. Use one of: {', '.join(host.agents)}.")
    try:
        runs = await off_loop(import_module, f"{__package__}.runs")
    except ModuleNotFoundError as error:
        raise MissingExtraError("AG-UI", "a2a") from error
    given = await off_loop(runs.Input, await request.body())
    response: Response = runs.Run(host, await session_for(host, agent, given.run.thread_id), given).response()
    return response
