"""Which sessions a restart must open, so that it need not read them all. It blocks."""

from contextlib import suppress
from pathlib import Path

from ..session.manager import SessionManager

_FOLDER = ".open"


def mark(manager: SessionManager, session_id: str, wanted: bool) -> None:
    path = manager.base_dir / _FOLDER / session_id
    with suppress(OSError):
        if not wanted:
            path.unlink()
            return
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            Path(path.parent, ".gitignore").write_text("*\n")
        path.touch()


def marked(manager: SessionManager) -> list[str]:
    return sorted(path.name for path in (manager.base_dir / _FOLDER).glob("[!.]*"))
