"""Keeps runs and rewinds of one workspace apart, across processes.

The lock is on the folder itself, so it needs no file and ends with its process.
"""

import asyncio
import fcntl
import os
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from minimal_agent import MinimalAgentError, SessionManager
from minimal_agent.errors import UnavailableError

from .git import RewindError

WAIT_SECONDS = 120


class WorkspaceBusyError(RewindError):
    """Another run or rewind is using the workspace."""

    def __init__(self, who: str, folder: Path) -> None:
        super().__init__(
            f"Nothing was changed: {who} is running in {folder}. Wait for it, or rewind only the "
            "conversation."
        )


class WorkspaceLock:
    """Held until it is closed or dropped."""

    def __init__(self, folder: Path, how: int) -> None:
        self.close: Callable[[], object] = lambda: None
        try:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            self.close = weakref.finalize(self, os.close, handle)
            fcntl.flock(handle, how | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise
        except OSError:
            pass  # a disk with no such locks; `refuse_if_running` still applies


# One for all runs of this process, so that hundreds of them fit the limit on open files.
_shared: weakref.WeakValueDictionary[Path, WorkspaceLock] = weakref.WeakValueDictionary()


async def for_run(workspace: Path) -> WorkspaceLock:
    """Waits for a rewind to end."""
    for _ in range(WAIT_SECONDS * 20):
        with suppress(BlockingIOError):
            return _shared.get(workspace) or _shared.setdefault(
                workspace, WorkspaceLock(workspace, fcntl.LOCK_SH)
            )
        await asyncio.sleep(0.05)
    raise MinimalAgentError(f"A rewind or another program has kept {workspace} locked for {WAIT_SECONDS} s.")


def for_rewind(folder: Path) -> AbstractContextManager[object]:
    try:
        return closing(WorkspaceLock(folder, fcntl.LOCK_EX))
    except BlockingIOError:
        raise WorkspaceBusyError("another session", folder) from None


def refuse_if_used(folders: Iterable[Path]) -> None:
    for folder in folders:
        with for_rewind(folder):
            pass


def refuse_if_running(manager: SessionManager, own_id: str, workspace: Path) -> None:
    """Finds the sessions that run without this plugin too."""
    for other in manager.store.held_ids(manager.base_dir):
        if other == own_id:
            continue
        try:
            meta = manager.read_meta(other)
        except UnavailableError:
            raise
        except MinimalAgentError:
            continue
        root = meta.workspace_root
        if root and (workspace.is_relative_to(root) or Path(root).is_relative_to(workspace)):
            raise WorkspaceBusyError("another session" if meta.owner else f"session {other}", Path(root))
