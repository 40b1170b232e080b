"""A session's own ceiling on model classes, and what the environment says of the model."""

from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from typing import Any

from minimal_agent import LLM, ConfigError
from minimal_agent.config import Config, Layer
from minimal_agent.llm import StreamAccumulator, StreamChunk, ToolCall
from minimal_agent.session import State

from .ceiling import over_ceiling
from .choosing import with_environment
from .environment import DEFAULT_MODEL
from .output import output_type
from .tables import LLMSettings
from .vendors import (
    CLOUDS as CLOUDS,
    NO_VENDOR as NO_VENDOR,
    STOP_WHEN_CLOSED as STOP_WHEN_CLOSED,
    dialect_at as dialect_at,
    dialect_of,
)

__all__ = [
    "DEFAULT_MODEL",
    "Ceiling",
    "LLMSettings",
    "dialect_of",
    "output_type",
    "usable_classes",
    "with_environment",
]


class Lowered(State):
    name = "models.max_class"
    rewinds = False

    def reset(self) -> None:
        self.to: str | None = None

    def apply(self, data: Mapping[str, Any]) -> None:
        self.to = data["to"]


class Ceiling:
    """The most expensive class of model that a session may use."""

    def __init__(self, config: Config, lowered: Lowered) -> None:
        self._config = config
        self._lowered = lowered

    @property
    def own(self) -> str | None:
        """What this session set."""
        return self._lowered.to

    def get(self) -> str | None:
        """The ceiling in force, if there is one."""
        return _max_class(self._under(self.own))

    def tighten(self, max_class: str | None) -> None:
        """For this session and its sub-agents. None goes back to the settings."""
        wanted = _max_class(Config([_layer(max_class)])) if max_class else None
        if wanted and _max_class(self._under(wanted)) != wanted:
            raise ConfigError(
                "A session can only lower the ceiling, and the settings have "
                f"llm.max_class = {_max_class(self._config)!r}."
            )
        self._lowered.record(to=wanted)

    def refuses(self, llm: LLM) -> str | None:
        """Why, if it does."""
        config = self._under(self.own)
        if (problem := over_ceiling(config, llm)) or not self.own:
            return problem
        # The session's ceiling is the user's, so an untrusted file cannot redefine its classes.
        return over_ceiling(config.trusted_only(), llm)

    def _under(self, max_class: str | None) -> Config:
        return Config([*self._config.layers, _layer(max_class)]) if max_class else self._config


def usable_classes(config: Config) -> dict[str, LLM]:
    """The classes under `[llm.models]` that are set up and within the settings' ceiling, by name."""
    from .configured import configured_llm

    found = {}
    for name in config.table("llm", LLMSettings).models:
        with suppress(ConfigError):
            found[name] = configured_llm(config, name)
    return found


async def accumulate_tool_calls(chunks: AsyncIterable[StreamChunk]) -> tuple[str, list[ToolCall]]:
    """Read a stream to its end, and return its text and its whole calls."""
    reply = StreamAccumulator()
    async for chunk in chunks:
        reply.add(chunk)
    return reply.text, reply.tool_calls()


def _layer(max_class: str) -> Layer:
    return Layer("this session", {"llm": {"max_class": max_class.lower()}}, narrows=True)


def _max_class(config: Config) -> str | None:
    return config.table("llm", LLMSettings).max_class
