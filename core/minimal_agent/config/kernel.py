"""The settings that belong to no plugin."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class AgentSettings(BaseModel):
    """The keys outside any table. `[agents.NAME]` may set them too."""

    model_config = ConfigDict(defer_build=True)

    plugins: list[str] | None = None
    plugin_sets: dict[str, list[str]] = Field(default_factory=dict)
    projections: list[str] | None = None
    description: str = ""
    prompt: str | None = None
    prompt_file: str | None = None
    max_turns: PositiveInt = 100
    max_tool_calls: PositiveInt = 50


KERNEL_KEYS = frozenset({*AgentSettings.model_fields, "llm", "agents"})
