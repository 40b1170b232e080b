"""A blocking walk through a tree."""

import os
import threading
import time
from collections.abc import Callable

from minimal_agent.tools import ToolError

from . import disk
from .api import Entry, Listing
from .ignore import inherited, is_ignored, with_rules_in
from .rules import Rules

MAX_ENTRIES = 200_000
MAX_SECONDS = 20
_NOISE = frozenset({".git", ".hg", ".svn", "__pycache__"})


def walk(
    rules: Rules, start: str, depth: int | None, keep: Callable[[str], bool] | None, stop: threading.Event
) -> Listing:
    found = Listing([], [])
    deadline = time.monotonic() + MAX_SECONDS
    prefix = len(start.rstrip("/")) + 1
    pending = [(start, 1, inherited(rules.root, start))]
    while pending:
        folder, level, ignores = pending.pop()
        ignores = with_rules_in(folder, ignores)
        try:
            with os.scandir(folder) as children:
                for child in children:
                    if stop.is_set() or len(found.entries) >= MAX_ENTRIES or time.monotonic() > deadline:
                        found.gaps.append("The tree is too large to list whole. Name a folder in it.")
                        pending.clear()
                        break
                    is_folder = child.is_dir(follow_symlinks=False)
                    if child.name in _NOISE or is_ignored(child.path, is_folder, ignores):
                        continue
                    kept = keep is None or keep(child.path[prefix:])
                    if (kept or is_folder) and (entry := _allowed(rules, child)):
                        if kept:
                            found.entries.append(entry)
                        if is_folder and level != depth:
                            pending.append((child.path, level + 1, ignores))
        except TimeoutError:
            raise ToolError(f"An ignore rule for {rules.shown(folder)} takes too long to match.") from None
        except OSError as error:
            found.gaps.append(f"{rules.shown(folder)} could not be listed: {error.strerror}.")
    found.entries.sort(key=lambda entry: entry.path)
    return found


def _allowed(rules: Rules, child: os.DirEntry[str]) -> Entry | None:
    try:
        if child.is_symlink():
            rules.locate(child.path)
        else:
            rules.check(child.path, shown=child.name)
        return disk.entry(rules.shown(child.path), child.stat())
    except (ToolError, OSError):
        return None
