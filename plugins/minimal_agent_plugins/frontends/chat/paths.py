"""The workspace's paths, for completing `@file`."""

import asyncio
import heapq
import re
import time
from contextlib import suppress

from minimal_agent import MinimalAgentError
from minimal_agent.live import LiveSession
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Environment

MAX_MATCHES = 30
FRESH_SECONDS = 3


class PathIndex:
    """Lists the workspace once for each `@`, and not for each key."""

    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self._paths: list[str] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = 0.0

    def refresh(self) -> None:
        is_listing = self._listing and not self._listing.done()
        if not is_listing and time.monotonic() - self._listed_at > FRESH_SECONDS:
            self._listing = asyncio.create_task(self._list())

    def close(self) -> None:
        if self._listing:
            self._listing.cancel()

    async def matches(self, typed: str) -> list[str]:
        """From the last listing, unless that has nothing and a new one is on its way."""
        if not self._listing:
            self.refresh()
        paths = self._paths
        found = await off_loop(best_matches, paths, typed)
        if not found and self._listing:
            await asyncio.wait([self._listing])
            if self._paths is not paths:
                found = await off_loop(best_matches, self._paths, typed)
        return found

    async def _list(self) -> None:
        session, names = self._live.session, []

        def note(path: str) -> bool:
            # Keeping none spares a stat and the rules for each file. They apply when one is attached.
            if path.partition("/")[0] != ".minimal_agent":
                names.append(path)
            return False

        with suppress(ToolError, MinimalAgentError):
            environment = await session.provide(Environment)  # type: ignore[type-abstract]
            if environment and session.view.workspace_root:
                await environment.walk(session.view.workspace_root, keep=note)
        self._paths = await off_loop(_with_folders_marked, names)
        self._listed_at = time.monotonic()


def _with_folders_marked(names: list[str]) -> list[str]:
    folders = {name.rpartition("/")[0] for name in names}
    return [f"{name}/" if name in folders else name for name in names if name.isprintable()]


def best_matches(paths: list[str], typed: str) -> list[str]:
    """The paths that have the typed letters in order, with the likeliest first."""
    wanted = typed.lower().removeprefix("./")
    # Each gap stops at the next letter, so that a path is read only once.
    in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, wanted))).match

    def rank(path: str) -> tuple[int, int, str]:
        lower = path.lower()
        parent, _, name = lower.rstrip("/").rpartition("/")
        if parent == wanted.rstrip("/") and wanted[-1:] in ("", "/"):
            return 0, path.startswith("."), lower
        if name.startswith(wanted) or ("/" in wanted and lower.startswith(wanted)):
            return 1, len(path), lower
        if wanted in lower:
            return 2 if wanted in name else 3, len(path), lower
        return 4 if in_order(name) else 5, len(path), lower

    opened = typed if typed.endswith("/") else ""
    found = (path for path in paths if in_order(path.lower()) and path != opened)
    return heapq.nsmallest(MAX_MATCHES, found, key=rank)
