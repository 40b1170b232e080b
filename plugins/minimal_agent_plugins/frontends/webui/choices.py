"""What the header's pickers offer. The page makes a choice by running the slash command for it."""

from collections.abc import Container, Sequence
from typing import Any

from fastapi import APIRouter, Request

from minimal_agent import LLM, Agent
from minimal_agent.llm import Models
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.cli.slash import fixed_commands
from minimal_agent_plugins.models.api import Ceiling, usable_classes
from minimal_agent_plugins.permissions.api import MEANINGS, Modes, PermissionsConfig, available_modes
from minimal_agent_plugins.server.api import JSON, AgentName, Hosted, Live

router = APIRouter(prefix="/ui", include_in_schema=False)


@router.get("/welcome/choices")
async def for_new_session(host: Hosted, name: AgentName, request: Request) -> JSON:
    """What a session of this agent would start with. It makes none."""
    agent, commands = host.agents[name], fixed_commands(request.app.state.commands, host.owner)
    mode = None
    if "permissions" in agent.runtime.plugins.names:
        config = agent.runtime.service(PermissionsConfig)
        mode = _mode(config.mode, available_modes(config, host.owner), commands)
    model = await _model(agent, agent.llm, None, commands)
    return JSON({"agent": _agent(host, name), "model": model, "mode": mode})


@router.get("/sessions/{session_id}/choices")
async def for_session(host: Hosted, live: Live, request: Request) -> JSON:
    session, commands = live.session, fixed_commands(request.app.state.commands, host.owner)
    models, modes = await session.provide(Models), await session.provide(Modes)
    current = models.current if models else live.agent.llm
    return JSON(
        {
            "agent": _agent(host, host.agent_name(live)),
            "model": await _model(live.agent, current, await session.provide(Ceiling), commands),
            "mode": _mode(modes.current, modes.available, commands) if modes else None,
            "can_rewind": "rewind" in commands,
            "can_diff": "diff" in commands,
        }
    )


def _agent(host: Hosted, name: str) -> dict[str, Any]:
    options = [{"value": each, "label": each, "hint": agent.llm.model} for each, agent in host.agents.items()]
    return {"current": name, "options": options}


async def _model(
    agent: Agent, current: LLM, ceiling: Ceiling | None, commands: Container[str]
) -> dict[str, Any]:
    options: list[dict[str, str]] = []
    if "model" in commands:
        classes = await off_loop(usable_classes, agent.runtime.config)
        for name, llm in {"default": agent.llm, **classes}.items():
            is_new = all(each["label"] != llm.model for each in options)
            if is_new and not (ceiling and ceiling.refuses(llm)):
                options.append({"value": name, "label": llm.model, "hint": name.capitalize()})
    return {"current": current.model, "options": options}


def _mode(current: str, available: Sequence[str], commands: Container[str]) -> dict[str, Any]:
    options = [
        {"value": name, "label": name.capitalize(), "hint": meaning}
        for name, meaning in MEANINGS.items()
        if name in available and "mode" in commands
    ]
    return {"current": current.capitalize(), "options": options}
