"""What must change for the workspace to be as a snapshot says, with nothing unsaved lost."""

from collections.abc import Iterator
from itertools import count
from typing import Literal

from attrs import frozen

from minimal_agent_plugins._shared.paths import enclosing, lineage, parent_of

from .displaced import MovedFiles
from .excluded import RECORDS, is_generated, is_managed
from .snapshots import Entry, Snapshot

BESIDE = ".before-rewind"


@frozen
class Change:
    """One step of a rewind. A "move" brings what is at `source` back to `path`."""

    path: str
    action: Literal["create", "restore", "delete", "move"]
    folder: bool = False
    source: str | None = None


@frozen
class Untouched:
    """A path that differs from how it was, and that the rewind leaves as it is."""

    path: str
    reason: str
    missing: bool = False
    """It is no longer there, and there is no copy to bring back."""


@frozen
class Comparison:
    changes: tuple[Change, ...]
    untouched: tuple[Untouched, ...]
    wanted: dict[str, Entry]
    """What each saved path is to hold afterwards."""
    beside: dict[str, str]
    """For each path whose place is taken, where its saved version goes."""


def compare(now: Snapshot, then: Snapshot, displaced: MovedFiles) -> Comparison:
    """`now` must leave out the paths that `displaced` moves back."""
    moved = set(displaced.found_at.values())
    unsaved = {path: left.reason for path, left in now.left_out.items() if path not in moved}
    # What the earlier snapshot left out may well have been there, so it is not taken for new.
    old = {path for path in now.entries if path not in then.entries and enclosing(path, then.left_out)}
    copies = {
        path: f"may be the only copy of {origin}"
        for path, origin in displaced.possible_copies(now).items()
        if path not in old
    }
    staying = unsaved | copies
    occupied = {above for path in (*old, *staying) for above in lineage(path)}

    wanted: dict[str, Entry] = {}
    beside: dict[str, str] = {}
    for path, entry in sorted(then.entries.items()):
        blocked = path in staying or (entry.kind != "folder" and path in occupied)
        if blocked and not enclosing(path, beside):
            beside[path] = next(
                name
                for name in _names_beside(path)
                if not any(name in taken for taken in (occupied, then.entries, then.left_out, wanted))
            )
        top = enclosing(path, beside) if beside else None
        wanted[beside[top] + path[len(top) :] if top else path] = entry

    changes = [
        Change(target, "move", then.unsaved.traces[target].folder, source)
        for source, target in displaced.moves
    ]
    for path in unequal(now.entries, wanted):
        want, have = wanted.get(path), now.entries.get(path)
        if want:
            changes.append(Change(path, "restore" if have else "create", want.kind == "folder"))
        elif have and path not in occupied:
            changes.append(Change(path, "delete", have.kind == "folder"))

    untouched = _unsaved_differences(now, then, displaced)
    untouched |= {path: Untouched(path, reason) for path, reason in copies.items()}
    for path, name in beside.items():
        reason = staying.get(path, "now a folder, with files that must stay")
        untouched[path] = Untouched(path, f"{reason}; the saved version goes to {name}")
    return Comparison(tuple(changes), tuple(each for _, each in sorted(untouched.items())), wanted, beside)


def unequal(one: dict[str, Entry], other: dict[str, Entry]) -> list[str]:
    """The paths that only one has, or that differ, sorted."""
    return sorted({path for path, _ in one.items() ^ other.items()})


def _unsaved_differences(now: Snapshot, then: Snapshot, displaced: MovedFiles) -> dict[str, Untouched]:
    moved = set(displaced.found_at.values())
    # Left-out folders that were entered for the sake of a saved file. `displaced` knows what changed in them.
    entered = then.left_out.keys() & then.entries.keys()
    found = {
        path: Untouched(path, left.reason)
        for path, left in now.left_out.items()
        if path not in moved
        and left.reason != RECORDS
        and left != then.left_out.get(path)
        and not enclosing(path, entered)
    }
    for path in sorted(displaced.changed | displaced.gone):
        top = enclosing(path, then.left_out)
        if top is None or is_managed(parent_of(path)) or parent_of(path) in displaced.gone:
            continue
        reason = then.left_out[top].reason
        if displaced.is_missing(path) and not is_generated(parent_of(path)):
            found[path] = Untouched(path, f"not saved: {reason}", missing=True)
        else:
            found.setdefault(top, Untouched(top, reason))
    return found


def _names_beside(path: str) -> Iterator[str]:
    folder, slash, name = path.rpartition("/")
    # Cut, so that it fits a file system's 255 bytes.
    first = f"{folder}{slash}{name[:55]}{BESIDE}"
    yield first
    yield from (f"{first}-{number}" for number in count(2))
