"""Copies of the files that a snapshot left out, made just before a file tool changes them."""

import stat
from collections.abc import Mapping
from pathlib import Path

from minimal_agent import SessionView
from minimal_agent.plugins import off_loop
from minimal_agent.session import History
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import enclosing, lineage, parent_of

from .config import RewindConfig
from .displaced import MovedFiles
from .git import RewindError
from .journal import ORIGINAL, SNAPSHOT
from .listing import LeftOut
from .snapshots import Entry, Snapshot, Snapshots, check_paths


class FileBackups:
    """The file tools' `Backups`."""

    def __init__(self, session: SessionView, config: RewindConfig) -> None:
        self._session, self._history, self._config = session.root, session.root.history, config
        self._left_out: dict[str, LeftOut] = {}
        self._left_out_of = ""

    async def save(self, file: Path, content: bytes) -> None:
        session, taken = self._session, self._history.records(SNAPSHOT)
        if not (session.workspace_root and taken and "id" in taken[-1][1]):
            return
        index, snapshot_id = taken[-1][0], taken[-1][1]["id"]
        saved = originals_from(self._history, index)
        snapshots = Snapshots(session.workspace_root, session.state_dir, session.records_dir, self._config)

        def store() -> dict[str, object] | None:
            real = file.resolve()
            if not real.is_relative_to(snapshots.workspace):
                return None
            if self._left_out_of != snapshot_id:
                self._left_out, self._left_out_of = snapshots.left_out_of(snapshot_id), snapshot_id
            path = str(real.relative_to(snapshots.workspace))
            if path in saved or not enclosing(path, self._left_out):
                return None
            return {"path": path, "mode": stat.S_IMODE(real.stat().st_mode), "blob": snapshots.store(content)}

        try:
            original = await off_loop(store)
        except (OSError, RewindError) as error:
            raise ToolError(f"{file.name} was left alone, as no copy could be saved: {error}.") from error
        if original:
            async with session.held():  # so that the record is on disk before the file changes
                self._history.record(ORIGINAL, **original)


def originals_from(history: History, record: int) -> dict[str, Entry]:
    """Each file's first copy from this record on."""
    found: dict[str, Entry] = {}
    for index, data in history.records(ORIGINAL):
        if index >= record:
            found.setdefault(data["path"], Entry("file", data["mode"], data["blob"]))
    return found


def add_originals(then: Snapshot, originals: Mapping[str, Entry], displaced: MovedFiles) -> None:
    """Fill in the snapshot, as if it had saved these files."""
    traces, moved = then.unsaved.traces, {*displaced.found_at, *displaced.found_at.values()}
    for path, entry in originals.items():
        folders = list(lineage(parent_of(path)))
        existed = not traces[path].folder if path in traces else enclosing(path, then.unsaved.unlisted)
        if not existed or enclosing(path, moved) or any(not traces[f].folder for f in folders if f in traces):
            continue
        for folder in folders:
            then.entries.setdefault(
                folder, Entry("folder", traces[folder].mode if folder in traces else 0o700)
            )
        then.entries[path] = entry
        then.left_out.pop(path, None)
        displaced.changed.discard(path)
        displaced.gone.difference_update([path, *folders])
    check_paths(then, (each for path in originals for each in lineage(path)))
