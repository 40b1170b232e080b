"""Which model a session uses now."""

from collections.abc import Mapping
from typing import Any

from .._config.layers import Config
from .._storage.log import Log
from .._storage.state import State
from .chooser import chooser
from .llm import LLM


class Switched(State):
    name = "model"

    def reset(self) -> None:
        self.to: str | None = None

    def apply(self, data: Mapping[str, Any]) -> None:
        self.to = data["name"]


class Models:
    """Which model a session uses now, and which others it can name."""

    def __init__(self, own: LLM, config: Config, log: Log) -> None:
        self.own = own
        self.handed: LLM | None = None
        """The model of the agent that the session was handed to."""
        self._config = config
        self._switched = log.state(Switched)
        self._made: dict[str, LLM] = {}

    @property
    def current(self) -> LLM:
        """The agent's, unless the session was switched."""
        return self.named(self._switched.to) if self._switched.to else self.handed or self.own

    @property
    def is_switched(self) -> bool:
        """Whether `switch` chose the current one."""
        return bool(self._switched.to)

    def named(self, name: str) -> LLM:
        """A class, or else a model at the agent's own endpoint. Raises `ConfigError` above the ceiling."""
        if name not in self._made:
            llm = chooser().named(self._config, name, self.own)
            llm.use(self.own._runtime)
            self._made[name] = llm
        return self._made[name]

    def offer(self, llm: LLM, name: str | None = None) -> None:
        """Let `named` find a model that is neither a class nor at the same endpoint."""
        self._made[name or llm.model] = llm

    async def switch(self, name: str | None) -> LLM:
        """From the next run on, also after a restart. None goes back to the agent's own."""
        llm = self.named(name) if name else self.handed or self.own
        await llm.prepare()
        self._switched.record(name=name)
        return llm
