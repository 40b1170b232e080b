"""A private temporary folder that does not outlast its process for long. Everything here blocks."""

import fcntl
import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "minimal_agent-scratch-"


class Scratch:
    """It is locked while its process lives. Making one clears away those that killed processes left."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        self.path = Path(self._folder.name).resolve()
        lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        self._unlock = weakref.finalize(self, os.close, lock)
        with suppress(OSError):  # on a file system without locks, nothing is ever taken for abandoned
            fcntl.flock(lock, fcntl.LOCK_EX)
        self.temp = self.path / "tmp"
        """For commands to write. Until it exists, the folder may not be locked yet."""
        self.temp.mkdir()
        for other in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                self._clear_if_abandoned(other)

    def _clear_if_abandoned(self, folder: Path) -> None:
        if folder == self.path or folder.lstat().st_uid != os.getuid() or not (folder / "tmp").exists():
            return
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # TemporaryDirectory also removes what a command has made read-only.
            with tempfile.TemporaryDirectory(dir=self.path, ignore_cleanup_errors=True) as trash:
                folder.rename(Path(trash, "abandoned"))
        finally:
            os.close(lock)

    def close(self) -> None:
        self._folder.cleanup()
        self._unlock()
