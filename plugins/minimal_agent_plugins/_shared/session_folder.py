"""A session's folder, as the stores leave it and the audit reads it."""

from pathlib import Path

from minimal_agent.session import RecordsReader

LOCK_FILE = ".lock"
IN_STORE_FILE = ".in-store"
"""In the folder of a session whose records are in a store other than files, which still needs its `state`."""


def has_records(folder: Path) -> bool:
    """Whether the folder itself holds a session."""
    return (folder / "session.json").exists() or (folder / "messages.jsonl").exists()


class DirectoryReader(RecordsReader):
    """Reads a session's folder, wherever it was copied to."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def read(self, name: str, start: int = 0) -> bytes:
        try:
            # With no buffer and no new Path, which cost more than the read of a small document.
            with open(f"{self.directory}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(start)
                return file.readall()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return b""

    def names(self, folder: str) -> list[str]:
        path = self.directory / folder
        return sorted(entry.name for entry in path.iterdir()) if path.is_dir() else []

    def held(self) -> bool:
        from filelock import FileLock, Timeout

        if not (self.directory / LOCK_FILE).exists():
            return False
        try:
            with FileLock(self.directory / LOCK_FILE, blocking=False, mode=0o600):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False
