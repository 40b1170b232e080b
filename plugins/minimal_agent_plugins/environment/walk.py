"""A blocking walk through a tree."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from minimal_agent.tools import ToolError

from . import disk
from .api import Entry, Listing
from .ignore import IgnoreRules, rules_in
from .rules import Rules

MAX_ENTRIES = 200_000
MAX_SECONDS = 20
_NOISE = frozenset({".git", ".hg", ".svn", "__pycache__"})

Ignores = tuple[tuple[int, IgnoreRules], ...]
"""Innermost first, each with the length of its folder's path."""


def walk(
    rules: Rules, start: str, depth: int | None, keep: Callable[[str], bool] | None, stop: threading.Event
) -> Listing:
    found = Listing([], [])
    deadline = time.monotonic() + MAX_SECONDS
    prefix = len(start.rstrip("/")) + 1
    pending = [(start, 1, _inherited(rules.root, start))]
    while pending:
        folder, level, ignores = pending.pop()
        ignores = _with_rules_in(folder, ignores)
        try:
            with os.scandir(folder) as children:
                for child in children:
                    if stop.is_set() or len(found.entries) >= MAX_ENTRIES or time.monotonic() > deadline:
                        found.gaps.append("The tree is too large to list whole. Name a folder in it.")
                        pending.clear()
                        break
                    is_folder = child.is_dir(follow_symlinks=False)
                    if child.name in _NOISE or _ignored(child.path, is_folder, ignores):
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


def _with_rules_in(folder: str, outer: Ignores) -> Ignores:
    own = rules_in(folder)
    return ((len(folder.rstrip("/")) + 1, own), *outer) if own else outer


def _ignored(path: str, is_folder: bool, ignores: Ignores) -> bool:
    name = path.rpartition("/")[2] + "/" * is_folder
    for prefix, rules in ignores:
        if (verdict := rules.ignores(name, path[prefix:] + "/" * is_folder)) is not None:
            return verdict
    return False


def _inherited(root: str, start: str) -> Ignores:
    """The rules from above `start`, up to its repository or else the workspace."""
    chain = [Path(start), *Path(start).parents]
    repository = next((folder for folder in chain if os.path.lexists(folder / ".git")), None)
    top = repository or (Path(root) if Path(root) in chain else chain[0])
    ignores: Ignores = ()
    for folder in reversed(chain[: chain.index(top)]):
        ignores = _with_rules_in(str(folder.parent), ignores)
        if _ignored(str(folder), True, ignores):
            ignores = ()  # whoever names an ignored folder wants what is in it
    return ignores
