"""Where the agents are served."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from minimal_agent_plugins._shared.sdks import import_with_sdk
from minimal_agent_plugins.server.api import JSON, AgentName, Hosted

router = APIRouter(tags=["A2A"])


@router.get("/.well-known/agent-card.json")
async def default_card(host: Hosted, request: Request) -> JSON:
    return await card(host.name_of(None), host, request)


@router.get("/a2a/{agent}/.well-known/agent-card.json")
async def card(name: AgentName, host: Hosted, request: Request) -> JSON:
    url = f"{request.base_url}a2a/{quote(name)}"
    module = await import_with_sdk(f"{__package__}.card", "A2A", "a2a")
    return JSON(module.describe(name, host.agents[name], url, bool(request.app.token)))


@router.post("/a2a/{agent}")
async def call(name: AgentName, host: Hosted, request: Request) -> Response:
    """The JSON-RPC endpoint."""
    handler = await import_with_sdk(f"{__package__}.handler", "A2A", "a2a")
    response: Response = await handler.respond(host, name, request)
    return response
