"""Which sessions a restart must open, so that it need not read them all. It blocks."""

import os
from contextlib import suppress
from pathlib import Path

from minimal_agent import SessionManager

_FOLDER = ".open"


def mark(manager: SessionManager, session_id: str, wanted: bool) -> None:
    if not manager.store.makes_folders:
        return
    path = manager.base_dir / _FOLDER / session_id
    with suppress(OSError):
        if not wanted:
            path.unlink()
            return
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            Path(path.parent, ".gitignore").write_text("*\n")
        with os.fdopen(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "w"
        ) as file:
            file.write(str(os.fstat(file.fileno()).st_ino))


def marked(manager: SessionManager) -> list[str]:
    if not manager.store.makes_folders:
        return []
    return sorted(path.name for path in (manager.base_dir / _FOLDER).glob("[!.]*"))


def is_original(manager: SessionManager, session_id: str) -> bool:
    """A mark holds its own inode number, which a rename keeps, and a copy or a clone does not."""
    path = manager.base_dir / _FOLDER / session_id
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(32) == b"%d" % path.stat().st_ino
    return False
