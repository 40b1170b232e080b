"""What the kernel leaves to the `models` family: vendors, classes, and whom to trust with a key."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._values.importing import importing
from .._values.provider import Endpoint, Provider
from ..errors import ConfigError

if TYPE_CHECKING:
    from .._config.layers import Config
    from .._plugins.runtime import Runtime
    from .._storage.meta import SessionMeta
    from .._values.output import OutputType
    from .llm import LLM


class ModelOverrides(Protocol):
    """What the user said of one model. It goes over what the plugins know."""

    model: str | None
    context_window: int | None
    max_output_tokens: int | None
    input_usd_per_mtok: float | None
    output_usd_per_mtok: float | None
    fallbacks: list[str]

    def for_sibling(self) -> "ModelOverrides":
        """What also holds for another model at the same endpoint."""


class Resolved(NamedTuple):
    """The arguments of `LLM(...)`, completed from the environment."""

    backend: str
    endpoint: Endpoint
    settings: ModelOverrides
    max_retries: int | None
    is_built_in: bool


class ModelChooser(Protocol):
    """Makes models from the settings. It raises `ConfigError` for one that they do not allow."""

    def resolve(self, given: Endpoint, settings: object) -> Resolved:
        """What was given wins over the environment. An empty backend is the default one."""

    def find_provider(self, endpoint: Endpoint, runtime: "Runtime | None") -> "tuple[Provider, Runtime]":
        """The provider that serves an endpoint, and the runtime that it lives in."""

    def check_table(self, config: "Config") -> None:
        """Refuse a mistake in `[llm]`."""

    def check_given(self, given: "Config", llm: "LLM") -> None:
        """Refuse what `config=` says of a model that is made already, since it would do nothing."""

    def configured(self, config: "Config") -> "LLM":
        """The model of the settings."""

    def named(self, config: "Config", name: str, beside: "LLM") -> "LLM":
        """A class, or else a model at the endpoint of `beside`."""

    async def resumed(
        self, today: "LLM", meta: "SessionMeta", runtime: "Runtime", agent: str, workspace: Path | None
    ) -> "LLM":
        """The model that a stored session has had, or `today` if that one cannot be used any more."""

    def is_gone(self, error: BaseException) -> bool:
        """Whether a failed call shows that its model cannot be used any more."""

    def output_type(self, kind: Any) -> "OutputType":
        """What `output=` names, as a model is asked for it."""

    def refuses_format(self, error: BaseException) -> bool:
        """Whether a refused request shows that the server does not take its `response_format`."""


@cache
@importing()
def chooser() -> ModelChooser:
    """The plugin is asked whether it is selected or not, since its rules protect the user's keys."""
    from .._plugins.discovery import installed_plugins

    plugin = installed_plugins().get("models")
    if plugin is None:
        raise ConfigError("The plugin 'models' is not installed. Install minimal-agent again.")
    found: ModelChooser = plugin.entry.load().model_chooser()
    return found
