"""The slash commands to offer before there is a session."""

from fastapi import APIRouter, Request

from minimal_agent_plugins._shared.cli.slash import fixed_commands
from minimal_agent_plugins.server.api import JSON, RequestOwner

router = APIRouter(prefix="/ui", include_in_schema=False)


@router.get("/welcome/commands")
async def commands(request: Request, owner: RequestOwner) -> JSON:
    found = fixed_commands(request.app.state.commands, owner)
    listed = [{"name": name, "usage": each.usage, "help": each.help} for name, each in found.items()]
    return JSON({"commands": listed})
