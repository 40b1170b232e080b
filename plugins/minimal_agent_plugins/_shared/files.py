"""Files and folders on this machine. All of it blocks."""

import os
import secrets
from pathlib import Path


def repository_top(folder: Path) -> Path | None:
    """The top of the innermost git working tree that a folder is in."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def replace_file(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write atomically: a crash leaves the old content or the new. `mode` defaults to the umask's."""
    draft = path.with_name(f".{secrets.token_hex(6)}.new")
    try:
        with draft.open("xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
