"""The arguments of a LangChain tool that the program fills, and never the model."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId
from langchain_core.tools.base import get_all_basemodel_annotations

from minimal_agent import ConfigError, ToolContext
from minimal_agent.plugins import Need, is_marked, kinds_of
from minimal_agent.tools import AnyTool, ToolError


class Injected:
    """Each comes from `inject`, or else is the run's service of its type."""

    def __init__(self, tool: BaseTool, inject: Mapping[str, Any]) -> None:
        self.names: list[str] = []
        self._values: dict[str, Any] = {}
        self._call_ids: list[str] = []
        self._needs: list[Need] = []
        self._required: set[str] = set()
        for name, (hint, is_required) in _parameters(tool).items():
            if not (_has_marker(hint, InjectedToolArg) or _is_graph_runtime(hint)):
                continue
            self.names.append(name)
            if _has_marker(hint, InjectedToolCallId):
                self._call_ids.append(name)
            elif name in inject and not is_marked(inject[name]):
                self._values[name] = inject[name]
            elif name in inject or _may_be_service(hint):
                self._needs.append(Need(name, kinds_of(inject.get(name, hint))[0], optional=True))
                if is_required or name in inject:
                    self._required.add(name)
            elif is_required:
                raise ConfigError(f"nothing fills its injected argument {name!r}. Give it in `inject`.")

    async def values(self, ctx: ToolContext, call_id: str, user: AnyTool) -> dict[str, Any]:
        services = await ctx.provide(self._needs, user) if self._needs else {}
        for need in self._needs:
            if need.parameter in self._required and need.parameter not in services:
                raise ToolError(f"it needs a {need.kind.__name__} in `services`, and this run has none.")
        return self._values | services | dict.fromkeys(self._call_ids, call_id)


def _parameters(tool: BaseTool) -> dict[str, tuple[Any, bool]]:
    """The annotation of each, and whether it is required. A schema that was written by hand may omit some."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    found = {}
    with suppress(NameError, TypeError, ValueError):  # then the schema says all that is known
        hints = get_type_hints(function, include_extras=True)
        for name, each in inspect.signature(function).parameters.items():
            found[name] = (hints.get(name), each.default is each.empty)
    if not isinstance(tool.args_schema, dict):
        model = tool.get_input_schema()
        fields = getattr(model, "model_fields", {})
        for name, hint in get_all_basemodel_annotations(model).items():
            if name not in found or _has_marker(hint, InjectedToolArg):
                found[name] = (hint, name not in fields or fields[name].is_required())
    return found


def _has_marker(hint: Any, marker: type) -> bool:
    marks = get_args(hint)[1:]
    return any(issubclass(each if isinstance(each, type) else type(each), marker) for each in marks)


def _is_graph_runtime(hint: Any) -> bool:
    """By name, since LangGraph need not be installed."""
    return getattr(get_origin(hint) or hint, "__name__", "") == "ToolRuntime"


def _may_be_service(hint: Any) -> bool:
    kind = kinds_of(hint)[0]
    is_plain = getattr(kind, "__module__", "builtins") in ("builtins", "typing", "collections.abc")
    return not (is_plain or _is_graph_runtime(hint))
