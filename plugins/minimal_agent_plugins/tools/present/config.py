"""Named views: `[present.views.NAME]`, and `.minimal_agent/views/NAME.yaml`."""

from functools import partial
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.config import Config, Current, Layer, Loader, read_small, user_dir
from minimal_agent.plugins import PluginSet, ResourceFolder, resource_folders

Kind = Literal["text", "markdown", "code", "diff", "key-value", "table", "list", "image"]


class View(BaseModel, defer_build=True):
    view: Kind = "markdown"
    title: str = ""
    columns: list[str] | None = None
    language: str = ""
    template: str | None = None
    """Rendered with `data` first."""

    @model_validator(mode="after")
    def _template_is_valid(self) -> Self:
        from minimal_agent_plugins._shared.templates.api import check_template

        if self.template:
            check_template(self.template)
        return self


class PresentConfig(BaseModel, defer_build=True):
    enabled: bool | None = None
    """By default, once there is a view or a pipeline."""
    views: dict[str, View] = Field(default_factory=dict)


def parse_view(text: str, name: str) -> View:
    import yaml

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ConfigError(f"{name}: a view may not use YAML aliases.")
        return Config([Layer(name, {"view": yaml.safe_load(text)})]).table("view", View)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid YAML: {' '.join(str(error).split())[:200]}") from None


def _read(path: Path) -> View:
    return parse_view((read_small(path) or b"").decode("utf-8-sig", "replace"), str(path))


def _packaged(folders: list[ResourceFolder]) -> dict[str, View]:
    views: dict[str, View] = {}
    for folder in folders:
        for path in sorted(folder.path.glob("views/*.yaml")):
            try:
                if path.stem in views:
                    raise ConfigError(f"{path} has the name of an earlier plugin's view.")
                views[path.stem] = _read(path)
            except MinimalAgentError as error:
                folder.skip(error)
    return views


def _load(folders: list[ResourceFolder], config: Config) -> dict[str, View] | None:
    """None if the tools are not offered."""
    table, views = config.table("present", PresentConfig), _packaged(folders)
    # The user's own win, so that a repository cannot stand in for one.
    homes = [Path(config.workspace or ".", ".minimal_agent"), user_dir()]
    for path in (path for home in homes for path in sorted(home.glob("views/*.yaml"))):
        views[path.stem] = _read(path)
    views |= table.views
    homes += [folder.path for folder in folders]
    wanted = bool(views) or any((home / "pipelines").is_dir() for home in homes)
    return views if (wanted if table.enabled is None else table.enabled) else None


def _note(views: dict[str, View] | None) -> str:
    return f"The named views of `present` are now: {', '.join(views or ()) or 'none'}."


class NamedViews:
    lifetime = "process"

    def __init__(self, current: Current, plugins: PluginSet) -> None:
        self._current = current
        self._loader = Loader("views", partial(_load, resource_folders(plugins)), _note)

    def get(self) -> dict[str, View] | None:
        """None if the tools are not offered."""
        return self._current.get(self._loader)
