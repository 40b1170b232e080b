"""Which of a workspace's files the user has read and accepted."""

import hashlib
from pathlib import Path


def user_dir() -> Path:
    """The folder with the user's own settings and data."""
    return Path.home() / ".minimal_agent"


def is_trusted(path: Path, content: bytes) -> bool:
    """Whether `trust` accepted exactly this content. The caller passes the bytes that it will use."""
    try:
        return _marker(path).read_text() == hashlib.sha256(content).hexdigest()
    except OSError:
        return False


def was_ever_trusted(path: Path) -> bool:
    """Whether `trust` accepted some content of this file, and that was not taken back."""
    return _marker(path).exists()


def trust(path: Path, content: bytes | None) -> None:
    """Accept this content for a file. None takes the trust back."""
    marker = _marker(path)
    if content is None:
        marker.unlink(missing_ok=True)
        return
    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.parent.mkdir(exist_ok=True)
    marker.write_text(hashlib.sha256(content).hexdigest())


def _marker(path: Path) -> Path:
    # Only the folder is resolved: a link to a trusted file elsewhere gains nothing.
    return user_dir() / "trusted" / hashlib.sha256(bytes(path.parent.resolve() / path.name)).hexdigest()
