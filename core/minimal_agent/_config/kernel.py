"""The settings that belong to no plugin."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from .tables import ADD, NEEDS_TRUST, Narrow

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]


class ToolChoices(BaseModel):
    """A `[plugin_tools.PLUGIN]` table. Tools go by the names that the plugin declares."""

    model_config = ConfigDict(defer_build=True)

    prefix: ToolName | None = None
    rename: dict[str, ToolName] = Field(default_factory=dict)
    leave_out: Annotated[list[str], ADD] = Field(default_factory=list)

    def name_for(self, declared: str) -> str:
        return self.rename.get(declared) or f"{self.prefix or ''}{declared}"


class TrustedToolChoices(ToolChoices):
    """Rules go by names, so only a trusted file gives one."""

    prefix: Annotated[ToolName | None, NEEDS_TRUST] = None
    rename: Annotated[dict[str, ToolName], NEEDS_TRUST] = Field(default_factory=dict)


class WrittenToolChoices(BaseModel):
    """What one file says, whether or not it applies."""

    model_config = ConfigDict(defer_build=True)

    plugin_tools: dict[str, ToolChoices] = Field(default_factory=dict)


class AgentSettings(BaseModel):
    """The keys outside any table. `[agents.NAME]` may set them too."""

    model_config = ConfigDict(defer_build=True)

    plugins: list[str] | None = None
    plugin_sets: dict[str, list[str]] = Field(default_factory=dict)
    plugin_tools: dict[str, TrustedToolChoices] = Field(default_factory=dict)
    projections: list[str] | None = None
    description: str = ""
    prompt: str | None = None
    prompt_file: str | None = None
    provider_tools: Annotated[list[dict[str, Any]] | None, NEEDS_TRUST] = None
    max_turns: Annotated[PositiveInt, Narrow(agents_may_widen=True)] = 100
    max_tool_calls: Annotated[PositiveInt, Narrow(agents_may_widen=True)] = 50


KERNEL_KEYS = frozenset({*AgentSettings.model_fields, "llm", "agents"})
