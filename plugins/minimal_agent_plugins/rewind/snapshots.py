"""Reading a workspace into a snapshot, and a snapshot back from the store. All of it blocks."""

import json
import time
from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from attrs import Factory, define

from minimal_agent_plugins._shared.paths import enclosing, outermost, parent_of

from .config import RewindConfig
from .excluded import RECORDS, SECRETS, is_managed, naming_rules, off_limits
from .git import Git, RewindError
from .known import Known, digest, latest_among
from .listing import UNREADABLE, LeftOut, Listing
from .parts import Kind, PartSaver, Row, cut_files, cut_notes, read_files
from .stamps import Stamp
from .store import Place, Store, Writer
from .unsaved import Fingerprint, Inventory, list_unsaved

DIRECTORY = "rewind.git"
_NO_NAMES = frozenset({"", ".", ".."})


class Entry(NamedTuple):
    kind: Kind
    mode: int
    blob: str = ""


@define
class Snapshot:
    entries: dict[str, Entry] = Factory(dict)
    left_out: dict[str, LeftOut] = Factory(dict)
    """Each stands for all that is below it too."""
    unsaved: Inventory = Factory(Inventory)
    """Only one that was loaded has it."""
    stamps: dict[str, Stamp] = Factory(dict)
    """Of the entries as they were read. These and the rest are not stored."""
    leftovers: list[str] = Factory(list)
    id: str = ""


def guard(state_dir: Path) -> AbstractContextManager[object]:
    """Keeps a fork from copying the store while it is being written."""
    from filelock import FileLock

    return FileLock(state_dir / "rewind.lock", timeout=60, mode=0o600)


class Snapshots:
    def __init__(self, workspace: Path, state_dir: Path, records: Path | None, config: RewindConfig) -> None:
        self.workspace = workspace.resolve()
        self._state_dir, self.config = state_dir, config
        self._records = str(records.resolve()) if records else None
        self._parts: dict[str, dict[str, Entry]] = {}
        self._places: dict[str, Place] = {}

    def git(self) -> Git:
        return Git(self._state_dir / DIRECTORY, self.workspace, self.config.max_seconds)

    def save(self) -> str:
        """Store the workspace as it is now. Returns the snapshot's id."""
        return self._save((), ())[0]

    def take(self, also: Container[str] = (), without: Container[str] = ()) -> Snapshot:
        """The same, and returns all of it. `also` are paths to take even if ignored or secret."""
        id, parts, listing = self._save(also, without)
        store, entries = Store(self.git()), dict[str, Entry]()
        for part in parts:
            entries |= self._entries(store, part)
        return _as_listed(listing, entries, id)

    def look(self, also: Container[str] = (), without: Container[str] = ()) -> Snapshot:
        """As `take`, with nothing stored."""
        git = self.git()
        store, known = Store(git), Known.read(git.directory / self._known_name())
        listing, entries = self._listing(git, also, without), dict[str, Entry]()
        listing.fill(known.names)
        for group in cut_files(listing.saved, listing.size):
            git.time_left()
            part = known.parts.get(digest(group), "")
            if store.has(part):
                entries |= self._entries(store, part)
            else:
                entries |= _entries_of(read_files(self.workspace, group)[0])
        return _as_listed(listing, entries, "")

    def store(self, data: bytes) -> str:
        """Returns its id."""
        with guard(self._state_dir), Writer(self.git().directory) as writer:
            return writer.add(data)

    def reading(self, ids: Iterable[str]) -> AbstractContextManager[Callable[[str], bytes]]:
        """As `Store.reading`, for what `store` was given and the snapshots that this has taken or loaded."""
        return Store(self.git()).reading(ids, self._places)

    def left_out_of(self, id: str) -> dict[str, LeftOut]:
        stored = self._json(id)
        left_out = stored["left_out"] if isinstance(stored, dict) else stored[1]
        return {path: LeftOut(*each) for path, each in left_out.items()}

    def load(self, id: str, not_before_ns: int, no_secrets: Container[str] = ()) -> Snapshot:
        """`not_before_ns` stands in for the time of a snapshot that has no inventory.

        The paths in `no_secrets` are kept whatever their names.
        """
        stored, found = self._json(id), Snapshot(left_out=self.left_out_of(id), id=id)
        if isinstance(stored, dict):
            store = Store(self.git())
            found.unsaved = Inventory({}, stored["unlisted"], stored["time_ns"])
            for part in stored["files"]:
                found.entries |= self._entries(store, part)
            for part in stored["notes"]:
                traces = json.loads(store.head(part))
                found.unsaved.traces |= {path: Fingerprint(*each) for path, each in traces.items()}
        else:  # the first format, which has all entries in one blob
            found.entries = {path: Entry(*each) for path, each in stored[0].items()}
            found.unsaved = _inventory_from_stamps(found.left_out, not_before_ns)
        check_paths(found, (*found.entries, *found.unsaved.traces))
        self._drop_secrets(found, no_secrets)
        return found

    def _drop_secrets(self, found: Snapshot, no_secrets: Container[str]) -> None:
        """A rewind saves those that a file tool changed, and more names may count today than did then."""
        prefix = f"{self.workspace}/"
        secrets = {
            path
            for path, entry in found.entries.items()
            if path not in no_secrets and off_limits(prefix + path, entry.kind == "folder")
        }
        if secrets:
            found.entries = {
                path: each for path, each in found.entries.items() if not enclosing(path, secrets)
            }
            found.left_out |= dict.fromkeys(outermost(secrets), LeftOut(SECRETS, ""))

    def _json(self, id: str) -> Any:
        with self.reading([id]) as read:
            return json.loads(read(id))

    def _entries(self, store: Store, part: str) -> dict[str, Entry]:
        if part not in self._parts:
            rows, start = json.loads(store.head(part)), 0
            self._parts[part] = _entries_of(rows)
            for _, _, _, blob, size in rows:
                self._places[blob] = part, start, size
                start += size
        return self._parts[part]

    def _known_name(self) -> str:
        """By the workspace's inode, which it keeps when it is renamed."""
        if not self.workspace.is_dir():
            raise RewindError(f"the workspace {self.workspace} is not a folder")
        return f"known-{self.workspace.stat().st_ino}"

    def _listing(self, git: Git, also: Container[str], without: Container[str]) -> Listing:
        return Listing(git, self.workspace, self._records, self.config, also, without)

    def _save(self, also: Container[str], without: Container[str]) -> tuple[str, list[str], Listing]:
        """Returns the snapshot's id, its files' parts, and what was found in the workspace."""
        with guard(self._state_dir):
            git, lent = self.git(), None
            own = git.directory / self._known_name()
            if self._records and not own.exists():
                lent = latest_among(self._records, f"state/{DIRECTORY}/{own.name}")
            known, writer = Known.read(lent or own), Writer(git.directory, lent and lent.parent)
            saver = PartSaver(git, self.workspace, writer, known.parts)
            listing = self._listing(git, also, without)
            learned = Known(listing.names, saver.parts)
            try:
                listing.fill(known.names)
                with writer:
                    files = [saver.files(group) for group in cut_files(listing.saved, listing.size)]
                    listing.left_out |= dict.fromkeys(sorted(saver.unread), LeftOut(UNREADABLE, ""))
                    stored = {
                        "files": files,
                        "left_out": listing.left_out,
                        **self._save_notes(saver, listing),
                    }
                    id = writer.add(json.dumps(stored).encode())
            except RewindError:
                if learned.count > known.count:  # past a limit: the next run goes on from here
                    learned.write(own)
                raise
            if lent or learned != known:
                learned.write(own)
        return id, files, listing

    def _save_notes(self, saver: PartSaver, listing: Listing) -> dict[str, object]:
        reasons = {path: left.reason for path, left in listing.left_out.items()}
        secrets = {path for path, reason in reasons.items() if reason == SECRETS}
        rules = digest(naming_rules(self.workspace), sorted(secrets))
        stamps, unlisted = list_unsaved(self.workspace, reasons)
        notes = [saver.notes(group, secrets, rules) for group in cut_notes(stamps)]
        return {"notes": notes, "unlisted": unlisted, "time_ns": time.time_ns() if unlisted else 0}


def _entries_of(rows: Iterable[Row]) -> dict[str, Entry]:
    return {path: Entry(kind, mode, blob) for path, kind, mode, blob, _ in rows}


def _as_listed(listing: Listing, entries: dict[str, Entry], id: str) -> Snapshot:
    unread = dict.fromkeys(listing.saved.keys() - entries.keys(), LeftOut(UNREADABLE, ""))
    return Snapshot(entries, listing.left_out | unread, Inventory(), listing.saved, listing.leftovers, id)


def _inventory_from_stamps(left_out: dict[str, LeftOut], time_ns: int) -> Inventory:
    """For the first format, which has a size and a time for a file, and nothing for a folder."""
    found = Inventory(time_ns=time_ns)
    for path, left in left_out.items():
        size, mtime_ns = map(int, left.stamp.split()) if left.stamp else (0, 0)
        found.traces[path] = Fingerprint(not left.stamp, 0o700, 0, size, mtime_ns)
        if not left.stamp and left.reason != RECORDS:
            found.unlisted.append(path)
    return found


def check_paths(snapshot: Snapshot, paths: Iterable[str]) -> None:
    """A session's folder may have come from anywhere."""
    entries = snapshot.entries
    folders = {"", *(path for path, entry in entries.items() if entry.kind == "folder")}
    for path in paths:
        misplaced = path in entries and (is_managed(path) or parent_of(path) not in folders)
        if misplaced or not _NO_NAMES.isdisjoint(path.split("/")):
            raise RewindError(f"the snapshot names {path!r}, which a rewind may not write")
