"""Filling a new session from a branch of another."""

import shutil
from collections.abc import Iterable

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
        shutil.copytree(state, fork.state_dir, symlinks=True, dirs_exist_ok=True)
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
