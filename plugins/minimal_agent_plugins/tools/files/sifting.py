"""Ruling files out of a search. In a large tree that starts while the walk goes on, on another core."""

import asyncio
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from minimal_agent_plugins.environment.api import Entry, Environment, Listing, without_match

from .tracking import MAX_WHOLE

SIFTED_FILES = 5000
_LOOK_SECONDS = 0.02


class Sifter:
    """One search's. With no `pattern`, nothing is ruled out."""

    def __init__(
        self, environment: Environment, workspace: Path, pattern: str | None, multiline: bool
    ) -> None:
        self._environment, self._workspace = environment, workspace
        self._pattern, self._multiline = pattern, multiline
        self._asked: set[str] = set()
        self._ruled_out: set[str] = set()

    async def walk(self, folder: str, keep: Callable[[str], bool] | None) -> Listing:
        found: deque[Entry] = deque()  # filled in the walk's thread
        reports = self._pattern and getattr(self._environment, "reports_as_it_walks", False)
        extra: dict[str, Any] = {"report": found.extend} if reports else {}
        walking = asyncio.ensure_future(self._environment.walk(self._workspace, folder, keep=keep, **extra))
        try:
            while not walking.done():
                if len(found) < SIFTED_FILES:
                    await asyncio.wait([walking], timeout=_LOOK_SECONDS)
                    continue
                part = (found.popleft() for _ in range(SIFTED_FILES))
                await self.without_match(
                    [each.path for each in part if each.kind == "file" and each.size <= MAX_WHOLE]
                )
            return walking.result()
        finally:
            walking.cancel()

    async def without_match(self, paths: list[str]) -> set[str]:
        """Those of the walk's files that need not be read."""
        new = [path for path in paths if path not in self._asked]
        if new and self._pattern:
            self._asked.update(new)
            self._ruled_out |= await without_match(
                self._environment, self._workspace, new, self._pattern, self._multiline
            )
        return self._ruled_out.intersection(paths)
