"""The folder of a session whose records are not in files."""

from pathlib import Path

from minimal_agent.session import IN_STORE_FILE

from .files import make_private_folder


def make_state_folder(folder: Path, where: str, *, exist_ok: bool) -> None:
    """It holds only the session's `state`, and a note that its records are in `where`."""
    make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=exist_ok)
    (folder / ".gitignore").write_text("*\n")
    (folder / IN_STORE_FILE).write_text(f"This session's records are in {where}.\n")
