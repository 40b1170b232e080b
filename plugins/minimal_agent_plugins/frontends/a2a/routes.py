"""Where the agents are served."""

from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response

from minimal_agent_plugins.server.api import JSON, Hosted
from minimal_agent_plugins.server.live.api import Host

from .sdk import load

router = APIRouter(tags=["A2A"])


def _served(host: Host, agent: str) -> str:
    if agent not in host.agents:
        raise HTTPException(404, f"There is no agent {agent!r}. There are: {', '.join(host.agents)}.")
    return agent


@router.get("/.well-known/agent-card.json")
async def default_card(host: Hosted, request: Request) -> JSON:
    return await card(host.name_of(None), host, request)


@router.get("/a2a/{agent}/.well-known/agent-card.json")
async def card(agent: str, host: Hosted, request: Request) -> JSON:
    found, url = host.agents[_served(host, agent)], f"{request.base_url}a2a/{quote(agent)}"
    return JSON((await load("card")).describe(agent, found, url, bool(request.app.token)))


@router.post("/a2a/{agent}")
async def call(agent: str, host: Hosted, request: Request) -> Response:
    """The JSON-RPC endpoint."""
    response: Response = await (await load("handler")).respond(host, _served(host, agent), request)
    return response
