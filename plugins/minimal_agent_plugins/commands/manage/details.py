"""One plugin, with its tools and its settings."""

import asyncio
import json
from pathlib import Path
from textwrap import indent
from typing import TypeVar

from attrs import Factory, define, evolve, frozen
from pydantic import BaseModel

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.cli import configured_agent, configured_runtime, configured_selection, echo, quiet
from minimal_agent.config import AgentSettings, Config, Layer
from minimal_agent.errors import suggestion
from minimal_agent.plugins import (
    ResourceFolder,
    Runtime,
    Selection,
    installed_plugins,
    packaged_agents,
    resource_folders,
    select,
)
from minimal_agent.tools import AnyTool, BridgeSource, ToolSource, fetches, origin_of, plugin_tools

from .fields import Key, keys_of
from .installer import same_name
from .survey import survey

M = TypeVar("M", bound=BaseModel)


@frozen
class ToolRow:
    name: str
    read_only: bool
    description: str


@define
class Details:
    name: str
    distribution: str
    version: str
    state: str = "unknown"
    description: str = ""
    contributes: dict[str, list[str]] = Factory(dict)
    content: dict[str, list[str]] = Factory(dict)
    tools: list[ToolRow] = Factory(list)
    settings: list[Key] = Factory(list)
    notes: list[str] = Factory(list)


class _Watched(Config):
    """Notes the models that read one table. A bad table is no error, since its keys are what mends it."""

    def __init__(self, config: Config, plugin: str) -> None:
        # The empty table wakes a dormant plugin.
        super().__init__([Layer("defaults", {plugin: {}}), *config.layers], config.workspace, config.agent)
        self._plugin = plugin
        self.models: dict[type[BaseModel], BaseModel | None] = {}
        self.errors: list[str] = []

    def table(self, name: str, model: type[M]) -> M:
        if name != self._plugin:
            return super().table(name, model)
        try:
            self.models[model] = table = super().table(name, model)
        except ConfigError as error:
            self.models[model] = None
            self.errors.append(str(error))
            return model.model_construct()
        return table


def details_of(asked: str, agent: str | None) -> Details:
    name = _plugin_named(asked)
    plugin = installed_plugins()[name]
    package = plugin.entry.dist
    details = Details(name, package.name if package else "", package.version if package else "")
    config = Config.load()
    try:
        config, selection = configured_selection(agent=agent)
        rows, mistake = survey(config, selection, False)
        row = next(each for each in rows if each.name == name)
        details.state, details.notes = row.state, [note for note in (row.error, mistake) if note]
    except ConfigError as error:
        details.notes.append(str(error))
    watched, alone = _Watched(config, name), evolve(select([name]), only_listed=True)
    try:
        rows, _ = survey(Config([]), Selection((name,)), False)
        row = next(each for each in rows if each.name == name)
        details.contributes = {kind: names for kind, names in row.contributes.items() if kind != "tools"}
        with quiet():
            runtime = Runtime(alone, watched)
        details.content = _content(
            [each for each in resource_folders(runtime.plugins) if each.plugin == name]
        )
        summary = package.metadata.json.get("summary") if package and not plugin.first_party else None
        details.description = str(summary or plugin.entry.load().__doc__ or "").strip()
        asyncio.run(_add_tools(details, runtime, agent, can_build=not watched.errors))
        _give_final_names(details, config, agent)
    except MinimalAgentError as error:
        details.notes.append(str(error))
    details.settings = [
        key for model, table in watched.models.items() for key in keys_of(model, table, (name,))
    ]
    details.notes = list(dict.fromkeys([*details.notes, *watched.errors]))
    return details


def _plugin_named(asked: str) -> str:
    installed = installed_plugins()
    by_name = [name for name in installed if same_name(name, asked)]
    by_package = [
        name for name, each in installed.items() if each.entry.dist and same_name(each.entry.dist.name, asked)
    ]
    if len(by_name or by_package) != 1:
        raise ConfigError(f"No plugin is named {asked!r}. {suggestion(asked, by_package or installed)}")
    return (by_name or by_package)[0]


def _content(folders: list[ResourceFolder]) -> dict[str, list[str]]:
    """What the folders hold, by kind. `doctor` says whether each can be used."""

    def files(pattern: str) -> list[Path]:
        found = (
            path.relative_to(each.path)
            for each in folders
            for path in sorted(each.path.glob(pattern))
            if path.is_file() and path.stem.lower() != "readme"
        )
        return [path for path in found if not any(part.startswith((".", "__")) for part in path.parts)]

    content = {
        "skills": [path.parent.name for path in files("skills/*/*") if path.name.lower() == "skill.md"],
        "command files": [
            "/".join(path.parts[1:]) for path in files("commands/**/*") if path.suffix.lower() == ".md"
        ],
        "pipelines": [path.name for path in files("pipelines/*")],
        "views": [path.name for path in files("views/*")],
        "agents": list(packaged_agents(folders)),
    }
    return {kind: names for kind, names in content.items() if names}


async def _add_tools(details: Details, runtime: Runtime, agent: str | None, can_build: bool) -> None:
    for component in runtime.container.hooks.get("register_tools", ()):
        if component.plugin != details.name:
            continue
        item = component.made_from
        if can_build and not component.per_session:
            item = runtime.build(component)
        if not issubclass(component.kind, ToolSource):
            details.tools.append(_tool_row(item))
        elif isinstance(item, BridgeSource) or (isinstance(item, ToolSource) and not fetches(item)):
            await item.refresh()
            with quiet():
                spec = configured_agent(agent=agent, plugins="base").spec
            details.tools += map(_tool_row, item.tools(spec))
        else:
            details.notes.append(f"The tools of its {component.kind.__name__} are known once a session runs.")


def _give_final_names(details: Details, config: Config, agent: str | None) -> None:
    """As `[plugin_tools]`, or a clash with another selected plugin, makes them."""
    choices = config.table("", AgentSettings).plugin_tools.get(details.name)
    final = {row.name: choices.name_for(row.name) if choices else row.name for row in details.tools}
    if details.state == "selected" and details.tools:
        with quiet():
            tools = plugin_tools(configured_runtime(agent=agent), details.name)
        final |= {origin.name: tool.name for tool in tools if (origin := origin_of(tool))}
    left_out = [name for name in final if choices and name in choices.leave_out]
    details.tools = [evolve(row, name=final[row.name]) for row in details.tools if row.name not in left_out]
    details.notes += [f"{old} is renamed to {new}." for old, new in final.items() if old != new]
    details.notes += [f"{name} is left out." for name in left_out]


def _tool_row(tool: AnyTool | type[AnyTool]) -> ToolRow:
    if isinstance(tool, type):
        description = getattr(tool, "input_schema", tool).__doc__
    else:
        description = tool.as_llm_tool().description
    name = getattr(tool, "name", None) or getattr(tool, "__name__", "")
    return ToolRow(str(name), tool.is_read_only is True, " ".join((description or "").split()))


def print_details(details: Details) -> None:
    echo(f"{details.name} ({details.distribution} {details.version}), {details.state}")
    if details.description:
        echo(details.description)
    echo("\nTools:" if details.tools else "\nTools: none")
    for tool in details.tools:
        _print_item(tool.name + (" (read-only)" if tool.read_only else ""), tool.description)
    echo("\nSettings:" if details.settings else "\nSettings: none")
    for key in details.settings:
        value = "" if key.value is None else f" = {json.dumps(key.value, ensure_ascii=False)}"
        _print_item(f"{key.key}{value} ({key.type}{', required' if key.required else ''})", key.description)
    for kind, names in (*details.contributes.items(), *details.content.items()):
        echo(f"\n{kind.capitalize()}: {', '.join(names)}")
    for note in details.notes:
        echo(f"\n{note}", fg="yellow")


def _print_item(heading: str, description: str) -> None:
    echo(f"  {heading}")
    if description:
        echo(indent(description, " " * 6), dim=True)
