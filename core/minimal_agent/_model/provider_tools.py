"""The option `provider_tools`: fitting the tools to a model, and what their uses cost."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from .._values.provider import ModelRequest
from .._values.provider_tools import ProviderTool, as_option
from .._values.replies import Usage
from ..errors import ConfigError

if TYPE_CHECKING:
    from .llm import LLM


def with_provider_tools(request: ModelRequest, llm: "LLM", fallbacks: Sequence["LLM"]) -> ModelRequest:
    """The request for this model. A fallback that cannot take a tool fails now, and not in an outage."""
    options = dict(request.options)
    tools = [ProviderTool(**each) for each in as_option(options.pop("provider_tools") or ())]

    def fitted(model: "LLM") -> list[ProviderTool]:
        own = (each for each in tools if each.backend in (None, model.backend))
        return [model.connection.provider_tool(each) for each in own]

    request = evolve(request, options=options, provider_tools=fitted(llm))
    charged = [each.definition["type"] for each in request.provider_tools if each.usd_per_use != 0]
    if len(set(charged)) < len(charged):  # each would be billed for the other's uses
        raise ConfigError("A provider tool is given twice. Keep one, or give each its own backend.")
    if request.provider_tools and "tools" in request.extra:
        raise ConfigError("The tools in `extra` would replace the provider tools. Make each a ProviderTool.")
    for fallback in filter(_connects, fallbacks):
        fitted(fallback)
    return request


def _connects(llm: "LLM") -> bool:
    try:
        return bool(llm.connection)
    except ConfigError:  # such as for want of a key, which matters only once it is needed
        return False


def fees(tools: Sequence[ProviderTool], usage: Usage) -> float | None:
    """None if a tool of unknown price was used. Uses that nobody counted are taken at their bound."""
    total = 0.0
    for tool in tools:
        is_counted = tool.counted_as and not usage.estimated
        uses = (usage.tool_uses or {}).get(tool.counted_as or "", 0) if is_counted else tool.max_uses or 1
        if uses and tool.usd_per_use is None:
            return None
        total += uses * (tool.usd_per_use or 0)
    return total


def without_searches(usage: Usage) -> Usage:
    """For the price list, which would charge for them a second time."""
    passes = tuple((model, without_searches(share)) for model, share in usage.passes)
    return usage.model_copy(update={"web_searches": None, "passes": passes})
