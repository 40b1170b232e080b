"""The settings as of the last reload. A plugin that takes a plain table keeps the one it started with."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from attrs import frozen
from pydantic import BaseModel

from .._values.loops import PerLoop, off_loop
from .layers import Config

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


@frozen(eq=False)
class Loader(Generic[T]):
    """Something that is read from the settings, or from files that they lead to. Keep a reference to it."""

    name: str
    load: Callable[[Config], T]
    """It may block. It raises `ConfigError`, naming the file and key. Equal results mean no change."""
    note: Callable[[T], str] | None = None
    """What to tell the model of the new value, if it should know."""

    @classmethod
    def of_table(cls, name: str, model: type[M]) -> "Loader[M]":
        """A loader for one table of the settings."""
        return Loader(name, lambda config: config.table(name, model))


class Current:
    """The settings, and what is read from them, as of the last reload."""

    def __init__(self, config: Config, validate: Callable[[Config], None]) -> None:
        self.config = config
        self.changes: list[Loader[Any]] = []
        """What each reload so far changed, oldest first."""
        self._validate = validate
        self._turns = PerLoop(lambda: nullcontext(asyncio.Lock()))
        self._reads = self._last_good = 0
        self._values: WeakKeyDictionary[Loader[Any], Any] = WeakKeyDictionary()

    def get(self, loader: Loader[T]) -> T:
        """The same object until a reload changes it. The first call loads it."""
        try:
            value: T = self._values[loader]
        except KeyError:
            value = self._values[loader] = loader.load(self.config)
        return value

    async def reload(self) -> list[str]:
        """Read everything again, and return the names of what changed. One bad file changes nothing."""
        begun, changes = self._reads, len(self.changes)
        async with await self._turns.get():
            # Sessions that start together share the first reading that began after they asked.
            if self._last_good <= begun:
                self._reads += 1
                self._apply(*await off_loop(self._read, list(self._values)))
                self._last_good = self._reads
        return list(dict.fromkeys(loader.name for loader in self.changes[changes:]))

    def reload_now(self, just_read: Config | None = None) -> None:
        """For a new agent that joins others, and must not start from what they read. It blocks."""
        if self._values:
            self._apply(*self._read(list(self._values), just_read))

    def _read(
        self, loaders: list[Loader[Any]], just_read: Config | None = None
    ) -> tuple[Config, dict[Loader[Any], Any]]:
        is_current = just_read is not None and just_read.layers == self.config.layers
        config = self.config if is_current else self.config.fresh()
        if config is not self.config:
            self._validate(config)
        return config, {loader: loader.load(config) for loader in loaders}

    def _apply(self, config: Config, values: dict[Loader[Any], Any]) -> None:
        changed = {loader: value for loader, value in values.items() if value != self._values[loader]}
        self.config = config
        self._values.update(changed)
        self.changes += changed
