"""The settings that belong to no plugin."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from .tables import NEEDS_TRUST, Narrow


class AgentSettings(BaseModel):
    """The keys outside any table. `[agents.NAME]` may set them too."""

    model_config = ConfigDict(defer_build=True)

    plugins: list[str] | None = None
    plugin_sets: dict[str, list[str]] = Field(default_factory=dict)
    projections: list[str] | None = None
    description: str = ""
    prompt: str | None = None
    prompt_file: str | None = None
    provider_tools: Annotated[list[dict[str, Any]] | None, NEEDS_TRUST] = None
    max_turns: Annotated[PositiveInt, Narrow(agents_may_widen=True)] = 100
    max_tool_calls: Annotated[PositiveInt, Narrow(agents_may_widen=True)] = 50


KERNEL_KEYS = frozenset({*AgentSettings.model_fields, "llm", "agents"})
