"""The agent's and the run's `options`, as they apply to the next request."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..._values.provider import LLMTool
from ...errors import ConfigError, suggestion

if TYPE_CHECKING:
    from .run import Run

Choice = str | Mapping[str, Any] | None


def request_settings(run: "Run", tools: Sequence[LLMTool]) -> dict[str, Any]:
    """For `LLM.request`. The run's options go over the agent's."""
    settings: dict[str, Any] = {"tools": tools, "reasoning": run.options.reasoning}
    if run.spec.options or run.options.options:
        settings |= {**(run.spec.options or {}), **(run.options.options or {})}
        settings["tool_choice"] = _tool_choice(run, settings, tools)
        if not tools:
            settings["parallel_tool_calls"] = None  # providers refuse it
    if run.options.effort:
        settings["effort"] = run.options.effort
    return settings


def _tool_choice(run: "Run", settings: Mapping[str, Any], tools: Sequence[LLMTool]) -> Choice:
    choice: Choice = settings.get("tool_choice")
    has_tools = tools or settings.get("provider_tools")
    if choice is None or choice in ("auto", "none"):
        return choice if has_tools else None
    if not run.context._awaits_first_reply():
        return None  # a model that must always call a tool could never answer
    if not has_tools:
        raise ConfigError(f"tool_choice is {choice!r}, but the agent has no tools.")
    if isinstance(choice, Mapping) or choice == "required":
        return choice
    names = [tool.name for tool in tools]
    if choice not in names:
        known = suggestion(choice, [*names, "auto", "none", "required"])
        raise ConfigError(f"tool_choice is {choice!r}, and the model is offered no such tool. {known}")
    return {"type": "function", "function": {"name": choice}}
