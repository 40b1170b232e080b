"""A blocking walk through a tree."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from operator import attrgetter

from minimal_agent.tools import ToolError

from . import disk
from .api import Entry, Listing
from .ignore import Ignores, ignored, inherited, with_rules_in
from .rules import Rules

MAX_ENTRIES = 200_000
MAX_SECONDS = 120
_NOISE = frozenset({".git", ".hg", ".svn", "__pycache__"})


def walk(
    rules: Rules,
    start: str,
    depth: int | None,
    keep: Callable[[str], bool] | None,
    stop: threading.Event,
    report: Callable[[list[Entry]], object] | None,
) -> Listing:
    found = Listing([], [])
    deadline = time.monotonic() + MAX_SECONDS
    prefix = len(start.rstrip("/")) + 1
    pending = deque([(start, 1, inherited(rules.root, start))])
    while pending:
        folder, level, ignores = pending.popleft()
        may_read = rules.may_read_in(folder)
        shown = f"{rules.shown(folder).rstrip('/')}/".removeprefix("./")
        try:
            children, ignores = _children(folder, ignores)
        except TimeoutError:
            raise ToolError(f"An ignore rule for {rules.shown(folder)} takes too long to match.") from None
        except OSError as error:
            found.gaps.append(f"{rules.shown(folder)} could not be listed: {error.strerror}.")
            continue
        before = len(found.entries)
        for child, is_folder in children:
            if stop.is_set() or len(found.entries) >= MAX_ENTRIES or time.monotonic() > deadline:
                found.gaps.append("The tree is too large to list whole. Name a folder in it.")
                pending.clear()
                break
            kept = keep is None or keep(child.path[prefix:])
            if not ((kept or is_folder) and may_read(child.name)):
                continue
            if is_folder and level != depth:
                pending.append((child.path, level + 1, ignores))
            if kept:
                try:
                    if child.is_symlink():
                        rules.locate(child.path)
                    found.entries.append(disk.entry(shown + child.name, child.stat()))
                except (ToolError, OSError):
                    continue
        if report:
            report(found.entries[before:])
    found.entries.sort(key=attrgetter("path"))
    return found


def _children(folder: str, outer: Ignores) -> tuple[Iterator[tuple[os.DirEntry[str], bool]], Ignores]:
    """What is not ignored in a folder, with whether each is a folder, and the rules in force there."""
    with os.scandir(folder) as listing:
        children = {child.name: child for child in listing}
    ignores = with_rules_in(folder, outer, children)
    marked = {
        f"{name}/" if child.is_dir(follow_symlinks=False) else name: child
        for name, child in children.items()
        if name not in _NOISE
    }
    # In order, since sorting the whole listing holds the GIL for as long as it takes.
    names = sorted(marked.keys() - ignored(folder, list(marked), ignores))
    return ((marked[name], name[-1] == "/") for name in names), ignores
