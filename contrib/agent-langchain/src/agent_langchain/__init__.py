"""LangChain's tools and toolkits as an agent's tools."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minimal_agent import ToolContext, hookimpl
from minimal_agent.plugins import Tools
from minimal_agent.tools import AnyTool

__all__ = ["from_langchain"]

api_version = 1
dormant = True


def from_langchain(
    *tools: object,
    read_only: bool | Sequence[str] = False,
    include: Sequence[str] = ("*",),
    exclude: Sequence[str] = (),
    allow_flagged: Sequence[str] = (),
    prefix: str = "",
    inject: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    on_artifact: Callable[[Any, ToolContext], object] | None = None,
) -> list[AnyTool]:
    """Bridge tools, toolkits and lists of them. Each asks, unless `read_only` is true or names it.

    `inject` has the values of injected arguments, by name. `Inject[T]` there stands for the run's service.
    `config` is each call's `RunnableConfig`. `on_artifact`, plain or async, gets what the model does not.
    """
    from minimal_agent.tools import BridgeEntry

    from .tools import Extras, bridge

    entry = BridgeEntry.model_validate(
        {
            "read_only": read_only,
            "include": include,
            "exclude": exclude,
            "allow_flagged": allow_flagged,
            "prefix": prefix,
        }
    )
    return bridge("LangChain", tools, entry, Extras(inject or {}, config or {}, on_artifact))


@hookimpl
def register_tools() -> Tools:
    from .settings import LangChainTools

    return [LangChainTools]
