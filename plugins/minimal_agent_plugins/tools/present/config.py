"""Named views: `[present.views.NAME]`, and `.minimal_agent/views/NAME.yaml`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from minimal_agent import ConfigError
from minimal_agent.config import Config, Layer, Loader, read_small, user_dir

Kind = Literal["text", "markdown", "code", "diff", "key-value", "table", "list", "image"]


class View(BaseModel):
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


class PresentConfig(BaseModel):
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


def _load(config: Config) -> dict[str, View] | None:
    """None if the tools are not offered."""
    table, views = config.table("present", PresentConfig), {}
    # The user's own win, so that a repository cannot stand in for one.
    homes = [Path(config.workspace or ".", ".minimal_agent"), user_dir()]
    for path in (path for home in homes for path in sorted(home.glob("views/*.yaml"))):
        views[path.stem] = parse_view((read_small(path) or b"").decode("utf-8-sig", "replace"), str(path))
    views |= table.views
    wanted = bool(views) or any((home / "pipelines").is_dir() for home in homes)
    return views if (wanted if table.enabled is None else table.enabled) else None


VIEWS = Loader(
    "views", _load, lambda views: f"The named views of `present` are now: {', '.join(views or ()) or 'none'}."
)
