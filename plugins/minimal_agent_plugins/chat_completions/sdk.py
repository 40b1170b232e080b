"""Putting off the openai SDK's import until the first request, and keeping it off the event loop."""

from importlib import import_module
from typing import TYPE_CHECKING

from minimal_agent.plugins import PerLoop, off_loop

from .backends import Target

if TYPE_CHECKING:
    from .transport import Transport


class _Import:
    async def __aenter__(self) -> None:
        await off_loop(import_module, ".transport", __package__)

    async def __aexit__(self, *_: object) -> None:
        """An import needs no undoing."""


_imported = PerLoop(_Import)  # sessions that start together wait for one thread


class LazyTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._transport: Transport | None = None

    async def get(self) -> "Transport":
        if self._transport is None:
            await _imported.get()
        return self.get_blocking()

    def get_blocking(self) -> "Transport":
        if self._transport is None:
            from .transport import Transport

            self._transport = Transport(self._target)
        return self._transport
