"""Finding a tool among the installed llm plugins."""

import logging
import sys
from collections.abc import Mapping
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import llm
import pluggy
from llm import hookspecs

from minimal_agent import ConfigError
from minimal_agent.errors import describe_error, suggestion

Found = llm.Tool | type[llm.Toolbox]
_BUILT_IN = EntryPoint("llm", "llm.default_plugins.default_tools", "llm")


def find(tool: object, arguments: Mapping[str, Any]) -> Found:
    found = _named(tool) if isinstance(tool, str) else _as_tool(tool)
    if arguments and isinstance(found, llm.Tool):
        raise ConfigError(f"{found.name} is a function. Only a toolbox takes arguments.")
    return found


def modules_with(name: str) -> list[str]:
    _named(name)  # which says why, unless just one plugin has it
    keys = [each for each in _installed(tuple(sys.path)) if name in (each, each.partition(":")[2])]
    return [entry.module for entry in entry_points(group="llm", name=keys[0].partition(":")[0])]


def _named(name: str) -> Found:
    installed = _installed(tuple(sys.path))
    matches = [each for each in installed if name in (each, each.partition(":")[2])]
    if len(matches) > 1:
        raise ConfigError(f"Several llm plugins have a tool {name!r}. Name one of {', '.join(matches)}.")
    if not matches:
        names = [each.partition(":")[2] for each in installed]
        raise ConfigError(f"No installed llm plugin has a tool {name!r}. {suggestion(name, names)}")
    return installed[matches[0]]


def _as_tool(tool: object, name: str | None = None) -> Found:
    if isinstance(tool, llm.Toolbox):
        kind = type(tool).__name__
        raise ConfigError(f"Each session makes its own {kind}. Pass from_llm({kind}, arguments={{...}}).")
    if isinstance(tool, llm.Tool):
        return llm.Tool(name or tool.name, tool.description, tool.input_schema, tool.implementation)
    if isinstance(tool, type) and issubclass(tool, llm.Toolbox):
        return tool
    if isinstance(tool, type) or not callable(tool):
        raise ConfigError(f"{tool!r} is not an llm tool, toolbox or function.")
    made: llm.Tool = llm.Tool.function(tool, name=name)  # type: ignore[no-untyped-call]
    return made


@lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> dict[str, Found]:
    """By `PLUGIN:NAME`. Not `llm.get_tools()`, which one broken plugin stops."""
    found: dict[str, Found] = {}
    for entry in (_BUILT_IN, *entry_points(group="llm")):
        try:
            found |= _tools_of(entry)
        except (Exception, SystemExit) as error:
            _left_out(f"The llm plugin {entry.name}", error)
    return found


def _tools_of(entry: EntryPoint) -> dict[str, Found]:
    found: dict[str, Found] = {}

    def register(tool_or_function: object, name: str | None = None) -> None:
        try:
            tool = _as_tool(tool_or_function, name)
        except Exception as error:
            _left_out(f"A tool of the llm plugin {entry.name}", error)
        else:
            found[f"{entry.name}:{name or (tool.__name__ if isinstance(tool, type) else tool.name)}"] = tool

    plugins = pluggy.PluginManager("llm")
    plugins.add_hookspecs(hookspecs)
    plugins.register(entry.load())
    plugins.hook.register_tools(register=register)
    return found


def _left_out(what: str, error: BaseException) -> None:
    logging.getLogger("minimal_agent").warning("%s is left out: %s", what, describe_error(error))
