"""An agent's identity."""

from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from .._model.llm import LLM
    from .._values.provider import ReasoningConfig
    from .context.context import Context
    from .context.sources import ContextSource
    from .tools.base import AnyTool


@frozen(kw_only=True, eq=False)
class AgentSpec:
    """What the agent was given, before plugins add to it."""

    name: str
    llm: "LLM"
    tools: "tuple[AnyTool, ...]"
    prompt: str | None
    """None is the default prompt."""
    context_sources: "tuple[ContextSource, ...] | None"
    context_cls: "type[Context]"
    reasoning: "ReasoningConfig | None"
    max_turns: int
    max_tool_calls: int
    workspace_root: Path | None
    enable_skills: bool
