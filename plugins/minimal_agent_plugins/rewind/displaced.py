"""What became of the files that a snapshot left out. A rewind has no copy of them. It blocks."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from minimal_agent_plugins._shared.paths import enclosing, lineage, parent_of

from .excluded import is_generated, is_managed
from .snapshots import Snapshot
from .unsaved import Fingerprint, checksum, fingerprint_of, walk

_ARCHIVES = frozenset({".7z", ".bundle", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip", ".zst"})


class MovedFiles:
    """Finds the unsaved files that were moved, changed or removed since the snapshot `then`."""

    def __init__(self, root: Path, then: Snapshot, max_searched: int) -> None:
        self._root, self._then = root, then
        self._traces = then.unsaved.traces
        self._seen: dict[str, Fingerprint | None] = {}
        self._holders: set[str] = set()
        """The folders that the moves need, and make if they are gone."""
        self._targets: dict[str, str] = {}
        """The reverse of `found_at`."""
        self.moves: list[tuple[str, str]] = []
        """From where and to where, to be done in this order."""
        self.found_at: dict[str, str] = {}
        """For each path that is moved back, where it is now."""
        if missing := [path for path in self._traces if self.is_missing(path)]:
            self._find(missing, max_searched)
        now = {path: self._after_moves(path) for path in self._traces}
        self.gone = {
            path for path, trace in now.items() if not trace or trace.folder != self._is_folder(path)
        }
        self.changed = {
            path
            for path, trace in now.items()
            if trace and not trace.folder and not _unchanged(self._traces[path], trace)
        }

    def is_missing(self, path: str) -> bool:
        """Whether nothing is at this path, even after the moves."""
        return self._after_moves(path) is None

    def possible_copies(self, now: Snapshot) -> dict[str, str]:
        """The saved files that may hold all that is left of an unsaved one, each with that one's path."""
        by_size: dict[int, list[str]] = defaultdict(list)
        by_inode: dict[int, list[str]] = defaultdict(list)
        for path in sorted(self.gone | self.changed):
            trace = self._traces[path]
            if trace.size and not trace.folder:
                by_size[trace.size].append(path)
                by_inode[trace.inode].append(path)
        own = sorted(path for path in self.gone if not (is_generated(path) or is_managed(parent_of(path))))
        by_name = {key: path for path in reversed(own) if not self._is_folder(path) for key in _names(path)}
        unlisted = [path for path in self._then.unsaved.unlisted if not is_generated(path)]
        # Nothing is known of what these held, so any new file may have come from them.
        unknown = next((path for path in own if path in unlisted or is_managed(path)), None)
        partly_known = next((path for path in unlisted if not is_managed(path)), None)

        def origin(path: str, trace: Fingerprint) -> str | None:
            for old in by_size.get(trace.size, []) + by_inode.get(trace.inode, []):
                if self._starts_with(path, trace, old):
                    return old
            if partly_known and trace.mtime_ns < self._then.unsaved.time_ns:
                return f"a file from {unknown or partly_known}"
            if path in self._then.entries:
                return None
            if own and PurePosixPath(path).suffix.lower() in _ARCHIVES:
                return own[0]
            return unknown or next((by_name[key] for key in _names(path) if key in by_name), None)

        restored, copies = {entry.blob for entry in self._then.entries.values()}, {}
        for path, entry in now.entries.items():
            if entry.kind == "folder" or entry.blob in restored:
                continue
            present = self._at(path)
            old = origin(path, present) if present and present.size else None
            if old:
                copies[path] = old
        return copies

    def _starts_with(self, path: str, trace: Fingerprint, old: str) -> bool:
        was = self._traces[old]
        if was.checksum is None:
            return True
        return trace.size >= was.size and checksum(f"{self._root}/{path}", was.size) == was.checksum

    def _find(self, missing: list[str], max_searched: int) -> None:
        present, _ = walk(self._root, os.listdir(self._root), max_searched, is_managed)  # noqa: PTH208
        by_inode, children = defaultdict[int, list[str]](list), defaultdict[str, list[str]](list)
        for path, (*_, inode) in present.items():
            by_inode[inode].append(path)
        for path in self._traces:
            children[parent_of(path)].append(path)
        above: set[str] = set()  # the sources and targets so far, and the folders that hold them
        for target in sorted(missing, key=lambda path: (not self._is_folder(path), path)):
            if is_managed(parent_of(target)) or enclosing(target, self._targets) or not self._is_free(target):
                continue
            for place in by_inode.get(self._traces[target].inode, ()):
                # An earlier move may take it along.
                carrier = enclosing(place, self._targets)
                source = self._targets[carrier] + place[len(carrier) :] if carrier else place
                if (
                    place in above
                    or source in above
                    or source in lineage(target)
                    or self._belongs(source, target)
                ):
                    continue
                if self._is(place, target, children[target]):
                    self.moves.append((source, target))
                    self.found_at[target], self._targets[place] = place, target
                    self._holders.update(lineage(parent_of(target)))
                    above.update(lineage(place), lineage(source), lineage(target))
                    break

    def _is(self, place: str, old: str, children: list[str]) -> bool:
        """Whether what is at `place`, which has the inode of `old`, is that file or folder."""
        trace = self._at(place)
        if trace is None or trace.folder != self._is_folder(old):
            return False
        if trace.same_as(self._traces[old]):
            return True
        inside = ((self._at(place + child[len(old) :]), self._traces[child]) for child in children)
        return any(now and now.same_as(was) for now, was in inside)

    def _belongs(self, source: str, target: str) -> bool:
        """Whether `source` was another hard link to the same file all along."""
        return source in self._traces and self._traces[source].inode == self._traces[target].inode

    def _is_free(self, path: str) -> bool:
        holders = (self._after_moves(each) for each in lineage(parent_of(path)))
        return self.is_missing(path) and all(each is None or each.folder for each in holders)

    def _is_folder(self, path: str) -> bool:
        return self._traces[path].folder

    def _after_moves(self, path: str) -> Fingerprint | None:
        moved = enclosing(path, self.found_at)
        place = self.found_at[moved] + path[len(moved) :] if moved else path
        taken_elsewhere = self._targets.get(enclosing(place, self._targets) or "") != moved
        found = None if taken_elsewhere else self._at(place)
        return found or (self._traces.get(path) if path in self._holders else None)

    def _at(self, path: str) -> Fingerprint | None:
        """What is there now. A path through a link is not there."""
        if path not in self._seen:
            parent = parent_of(path)
            holder = self._at(parent) if parent else None
            reachable = not parent or (holder is not None and holder.folder)
            self._seen[path] = fingerprint_of(f"{self._root}/{path}") if reachable else None
        return self._seen[path]


def _unchanged(was: Fingerprint, now: Fingerprint) -> bool:
    if not was.inode:  # the first format of snapshots has neither inodes nor modes
        return (was.size, was.mtime_ns) == (now.size, now.mtime_ns)
    return was.same_as(now) and was.mode == now.mode


def _names(path: str) -> list[str]:
    """What a file usually keeps one of, when it is edited or converted under a new name."""
    name = PurePosixPath(path)
    return [key for key in (name.stem, name.suffix) if key]
