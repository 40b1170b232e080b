"""The folders that evals work in. One that a killed process left is removed by the next eval."""

import fcntl
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.scratch_names import SCRATCH_PREFIX

_IN_USE = ".in-use"
"""Locked for as long as its folder's process lives. A rerun's folder is kept, and has none."""


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """An empty workspace, outside the project so that neither its git nor its instructions reach there."""
    await off_loop(_remove_abandoned)
    stack = ExitStack()
    try:
        workspace = await off_loop((stack.enter_context(_locked_folder()) / "workspace").resolve)
        workspace.mkdir()
        yield workspace
    finally:
        await off_loop(stack.close)


@contextmanager
def _locked_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)
    unnamed = Path(folder.name, f"{_IN_USE}.new")
    with unnamed.open("wb") as lock, folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        unnamed.rename(unnamed.with_name(_IN_USE))  # only now, so that nobody finds it unlocked
        yield Path(folder.name)


def _remove_abandoned() -> None:
    for mark in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*/{_IN_USE}"):
        with suppress(OSError):  # it is in use, or was removed just now
            if mark.parent.lstat().st_uid != os.getuid():
                continue
            with mark.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Removed as part of a temporary folder, which also deals with what is read-only.
                with _locked_folder() as doomed:
                    mark.parent.rename(doomed / "abandoned")
