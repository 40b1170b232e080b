"""What a caller can set for a model's calls."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .._values.provider import Effort
from .._values.provider_tools import ProviderTool


class ModelOptions(TypedDict, total=False):
    """The `options` of an agent or a run. What is not given, or is None, is not sent."""

    temperature: float | None
    max_tokens: int | None
    tool_choice: str | Mapping[str, Any] | None
    """"auto", "none", "required" or a tool's name. In a run, the last two hold for the first reply."""
    parallel_tool_calls: bool | None
    top_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    stop: str | Sequence[str] | None
    seed: int | None
    user: str | None
    effort: Effort | None
    provider_tools: Sequence[ProviderTool | Mapping[str, Any]] | None
    """The vendor's own tools. A run's replace the agent's."""
    extra: Mapping[str, Any] | None
    """Goes into the request's body as it is."""
