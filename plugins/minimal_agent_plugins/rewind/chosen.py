"""Limiting a rewind to the paths that a person chose."""

import os
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.paths import enclosing, lineage, parent_of, within

from .changes import Comparison
from .snapshots import Snapshot


def in_workspace(root: Path, path: str) -> str:
    """The path as a snapshot names it. The workspace itself is ""."""
    relative = os.path.relpath(root / path, root)
    if within(relative, ".."):
        raise ConfigError(f"{path} is outside the workspace, {root}.")
    return "" if relative == "." else relative


def check_known(paths: Sequence[str], now: Snapshot, then: Snapshot, found: Comparison) -> None:
    """A mistyped path must not pass for one that has not changed."""
    for path in paths:
        seen = any(path in side.entries or enclosing(path, side.left_out) for side in (now, then))
        if not seen and path not in found.wanted:
            raise ConfigError(f"There is no {path} in the workspace, and there was none then.")


def limited(found: Comparison, now: Snapshot, paths: Sequence[str]) -> Comparison:
    """The changes at or below these paths, and those that they cannot be made without."""
    chosen = set(paths)
    # A move is made whole, and may need an earlier one.
    moves = [{each.path, each.source} for each in found.changes if each.source]
    while needed := [ends for ends in moves if any(_overlaps(end, chosen) for end in ends)]:
        chosen.update(*needed)
        moves = [ends for ends in moves if ends not in needed]
    for path, name in found.beside.items():
        chosen |= {name + each[len(path) :] for each in chosen if within(each, path)}
        if enclosing(path, chosen):
            chosen.add(name)
    inside = {each.path for each in found.changes if enclosing(each.path, chosen)}
    above = {folder for path in inside if path in found.wanted for folder in lineage(parent_of(path))}
    lacking = {path for path in above if path not in now.entries or now.entries[path].kind != "folder"}
    return evolve(
        found,
        changes=tuple(each for each in found.changes if each.path in inside or each.path in lacking),
        untouched=tuple(each for each in found.untouched if _overlaps(each.path, chosen)),
    )


def _overlaps(path: str, others: set[str]) -> bool:
    return any(within(path, other) or within(other, path) for other in others)
