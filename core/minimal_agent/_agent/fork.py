"""Filling a new session from a branch of another."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._engine.session.root import RootScope
from .._storage.log import FOLDED, REWIND, Record
from .._storage.states import Runs
from .._storage.store import BLOBS_FOLDER, Records
from .._storage.writer import Kind
from .._values.messages import Message

# These tell of the session that they happened in, so a fork starts without them.
_NOT_FORKED = frozenset({"session", "usage", "tool", "inbox", "request", "audit.gap", REWIND, FOLDED})


def fill_fork(fork: RootScope, source: Records, entries: Iterable[Message | Record]) -> None:
    if state := source.existing_state_dir():
        shutil.copytree(
            state, fork.state_dir, symlinks=True, copy_function=_share_or_copy, dirs_exist_ok=True
        )
    with fork.writer.held_now(durable=True):
        fork.create()
        for name in source.names(BLOBS_FOLDER):
            fork.writer.write(Kind.DATA, f"{BLOBS_FOLDER}/{name}", source.read(f"{BLOBS_FOLDER}/{name}"))
        for entry in entries:
            if isinstance(entry, Message):
                fork.log.append(entry)
            elif entry.type == Runs.name:
                run = {"id": entry.data.get("id"), "status": entry.data["status"], "forked": True}
                fork.log.record(Runs.name, run)
            elif entry.type not in _NOT_FORKED:
                fork.log.record(entry.type, entry.data)
        fork.log.record(Runs.name, {"status": "forked"})
        fork.save_totals()


def _share_or_copy(source: str, target: str) -> None:
    """A read-only file is taken never to change, so a hard link does for a copy."""
    if not Path(source).stat().st_mode & 0o222:
        with suppress(OSError):  # not every disk has them
            os.link(source, target)
            return
    shutil.copy2(source, target)
