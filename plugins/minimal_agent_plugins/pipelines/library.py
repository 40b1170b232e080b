"""The saved pipelines."""

import shlex
from collections.abc import Container, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.config import Config, Current, Loader, is_trusted, read_small, user_dir
from minimal_agent.errors import suggestion
from minimal_agent.plugins import PluginSet, ResourceFolder, configured_folders, resource_folders
from minimal_agent_plugins._shared.extras import require_extra
from minimal_agent_plugins._shared.log import log

if TYPE_CHECKING:
    from .format import Pipeline

FOLDER = Path(".minimal_agent", "pipelines")
MAX_CALL_DEPTH = 10


class Library:
    lifetime = "process"

    def __init__(self, current: Current, plugins: PluginSet) -> None:
        self._packaged = resource_folders(plugins)
        self._current = current
        self._loaders: dict[Path | None, Loader[dict[str, Pipeline]]] = {}

    def of(self, workspace: Path | None) -> "dict[str, Pipeline]":
        """The same object until a reload changes it."""
        if workspace not in self._loaders:
            self._loaders[workspace] = Loader(
                "pipelines", lambda _: load_pipelines(workspace, self._packaged), _note
            )
        return self._current.get(self._loaders[workspace])


def _note(pipelines: "dict[str, Pipeline]") -> str:
    return f"The saved pipelines changed, and are now: {', '.join(pipelines) or 'none'}."


def load_pipelines(workspace: Path | None, packaged: Iterable[ResourceFolder] = ()) -> "dict[str, Pipeline]":
    """A repository cannot stand in for one that the user's hooks start.

    So the user's own win, and a plugin's gives way only to a file that the user has trusted.
    """
    packaged = list(packaged)
    users = user_dir() / FOLDER.name
    taken = {path.stem.lower() for folder in packaged for path in _files(folder.path / FOLDER.name)}
    has_own_folder = workspace and workspace / FOLDER != users
    found = (_read(workspace / FOLDER, taken) if workspace and has_own_folder else {}) | _read(users)
    found |= _packaged(packaged, found)
    check_calls(found)
    return found


def configured_pipelines(workspace: Path) -> "dict[str, Pipeline]":
    """With those of the plugins that the settings select."""
    return load_pipelines(workspace, configured_folders(Config.load(workspace)))


def _packaged(folders: Iterable[ResourceFolder], own: "dict[str, Pipeline]") -> "dict[str, Pipeline]":
    """The plugins' pipelines that can be used, and whose names are free."""
    found: dict[str, Pipeline] = {}
    origins: dict[str, ResourceFolder] = {}
    for folder in folders:
        for path in _files(folder.path / FOLDER.name):
            name = path.stem.lower()
            try:
                if name in found:
                    raise ConfigError(f"{path} has the same name as {found[name].source}.")
                if name not in own and (pipeline := _read_file(path)):
                    found[name], origins[name] = pipeline, folder
            except MinimalAgentError as error:
                folder.skip(error)
    everything = own | found
    for name, pipeline in list(found.items()):
        try:
            check_calls({each.name: each for each in with_called(pipeline, everything)})
        except KeyError as missing:
            origins[name].skip(ConfigError(f"{pipeline.source} needs the missing pipeline {missing}."))
            del found[name]
        except ConfigError as error:
            origins[name].skip(error)
            del found[name]
    return found


def _files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in (".yaml", ".yml")]


def _read_file(path: Path, *, needs_trust: bool = False) -> "Pipeline | None":
    content = read_small(path)
    if needs_trust and content is not None and not is_trusted(path, content):
        log.warning(
            "%s is ignored, since a plugin has a pipeline of that name. To use it instead, read it, "
            "then run: minimal-agent trust %s",
            path,
            shlex.quote(str(path)),
        )
        return None
    try:
        return None if content is None else _parse(content.decode("utf-8-sig"), path.stem.lower(), str(path))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _read(folder: Path, need_trust: Container[str] = ()) -> "dict[str, Pipeline]":
    found: dict[str, Pipeline] = {}
    for path in _files(folder):
        if (name := path.stem.lower()) in found:
            raise ConfigError(f"{path} and {found[name].source} have the same name. Rename one.")
        if pipeline := _read_file(path, needs_trust=name in need_trust):
            found[name] = pipeline
    return found


def _parse(text: str, name: str, source: str | None = None) -> "Pipeline":
    require_extra("A pipeline", "automation")
    from .format import parse_pipeline  # its libraries load only once there is a pipeline

    return parse_pipeline(text, name, source)


def named(pipelines: "Mapping[str, Pipeline]", name: str) -> "Pipeline":
    if name.lower() not in pipelines:
        hint = suggestion(name, pipelines) if pipelines else f"Save one in {FOLDER}/."
        raise ConfigError(f"There is no pipeline {name!r}. {hint}")
    return pipelines[name.lower()]


def check_calls(pipelines: "Mapping[str, Pipeline]") -> None:
    calls = {name: {s["call"]: s["key"] for s in each.every("call")} for name, each in pipelines.items()}

    def fault(caller: str, called: str, problem: str) -> ConfigError:
        return ConfigError(f"{pipelines[caller].source}: {calls[caller][called]}.call: {problem}")

    for name, targets in calls.items():
        if (missing := min(targets.keys() - calls.keys(), default=None)) is not None:
            raise fault(name, missing, f"there is no pipeline {missing!r}. {suggestion(missing, calls)}")
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(calls).static_order():
            depths[name] = max((depths[each] + 1 for each in calls[name]), default=0)
            if depths[name] > MAX_CALL_DEPTH:
                deepest = max(calls[name], key=depths.__getitem__)
                raise fault(name, deepest, f"calls may be nested {MAX_CALL_DEPTH} deep.")
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise fault(cycle[0], cycle[1], f"it calls itself: {' -> '.join(cycle)}.") from None


def check_new(text: str, name: str, workspace: Path) -> None:
    """Refuse a file that would spoil the set, since then none of it would load."""
    check_calls(configured_pipelines(workspace) | {name: _parse(text, name)})


def inline(text: str, saved: "Mapping[str, Pipeline]") -> "Pipeline":
    """One that the model wrote."""
    name = "inline"
    while name in saved:
        name += "_"
    pipeline = _parse(text, name, "The inline pipeline")
    for step in pipeline.every("agent"):
        if keys := step.keys() & {"as", "model"}:
            raise ConfigError(f"{step['key']}.{min(keys)}: an inline pipeline cannot change identity.")
    check_calls({**saved, name: pipeline})
    return pipeline


def with_called(pipeline: "Pipeline", saved: "Mapping[str, Pipeline]") -> "list[Pipeline]":
    """It, then all that it reaches."""
    reached, unread = {pipeline.name: pipeline}, [pipeline]
    while unread:
        for step in unread.pop().every("call"):
            if (name := step["call"]) not in reached:
                reached[name] = saved[name]
                unread.append(saved[name])
    return list(reached.values())


class Names:
    """For checking hook rules."""

    lifetime = "process"

    def __init__(self, plugins: PluginSet) -> None:
        self._packaged = resource_folders(plugins)

    def names(self, config: Config) -> list[str]:
        return list(load_pipelines(config.workspace, self._packaged))
