"""An agent's card."""

from importlib.metadata import version
from typing import Any

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict

from minimal_agent import Agent
from minimal_agent.config import AgentSettings
from minimal_agent_plugins.server.api import MEDIA_TYPES

_VERSION = version("minimal-agent")


def describe(name: str, agent: Agent, url: str, bearer: bool) -> dict[str, Any]:
    description = agent.runtime.config.table("", AgentSettings).description or f"The agent {name}."
    card = types.AgentCard(
        name=name,
        description=description,
        version=_VERSION,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each)
            for each in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain", "application/json", *MEDIA_TYPES],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id=name, name=name, description=description, tags=["general"])],
    )
    if bearer:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add(schemes={"token": types.StringList()})
    return agent_card_to_dict(card)  # with the fields that a 0.3 client reads
