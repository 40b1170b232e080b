"""Finding and reading settings files."""

import os
import stat
from pathlib import Path

from ..errors import ConfigError

WORKSPACE_FILE = "minimal_agent.toml"
MAX_FILE_BYTES = 1 << 20
_MISSPELT = ("minimal-agent.toml", ".minimal_agent.toml", ".minimal-agent.toml", "minimal_agent.toml.txt")


def workspace_files(workspace: Path) -> list[Path]:
    """The `minimal_agent.toml` files that apply in a folder, from its repository's root down to it.

    Outside a repository, the search ends below the home folder or a shared one such as /tmp.
    """
    folders, home = [workspace], Path.home().resolve()
    for parent in workspace.parents:
        if _is_repository(folders[-1]) or home in (parent, folders[-1]) or _is_shared(parent):
            break
        folders.append(parent)
    files = [folder / WORKSPACE_FILE for folder in reversed(folders)]
    return [path for path in files if _is_there(path)]


def plugins_file(workspace: Path) -> Path:
    """The `agent-plugins.txt` in a folder, or else the nearest beside its settings. It may not exist."""
    folders = [workspace, *(file.parent for file in reversed(workspace_files(workspace)))]
    files = [folder / "agent-plugins.txt" for folder in folders]
    return next(filter(os.path.lexists, files), files[0])


def how_to_install(workspace: Path | None = None) -> str:
    """The sentence to add to an error about a plugin that is not installed."""
    file = plugins_file(workspace or Path.cwd())
    if os.path.lexists(file):
        return f"To install what {file} lists, run: minimal-agent plugins sync"
    return "To install it, run: minimal-agent plugins install PACKAGE"


def _is_repository(folder: Path) -> bool:
    git = folder / ".git"
    if os.path.isfile(git):  # noqa: PTH113
        # A submodule is part of the repository around it. A worktree has its own copy of the settings.
        return b"/worktrees/" in (read_small(git) or b"")
    return os.path.lexists(git)


def _is_shared(folder: Path) -> bool:
    return os.path.exists(folder) and bool(folder.stat().st_mode & stat.S_ISVTX)  # noqa: PTH110


def _is_there(path: Path) -> bool:
    if os.path.lexists(path):
        return True
    for name in _MISSPELT:
        if os.path.lexists(path.with_name(name)):
            raise ConfigError(f"{path.with_name(name)} would not be read. Rename it to {WORKSPACE_FILE}.")
    return False


def read_small(path: Path) -> bytes | None:
    """A settings file's bytes, or None if there is no such file."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return within_limit(path, content)


def within_limit(path: Path, content: bytes) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over the limit of 1 MiB for a settings file.")
    return content
