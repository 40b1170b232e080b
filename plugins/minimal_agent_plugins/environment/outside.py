"""What a confined command may write beyond the workspace. It looks at the disk, so it blocks."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within_any

from .rules import Rules


def expanded(path: str) -> str:
    return os.path.normpath(os.path.expanduser(path))  # noqa: PTH111


def writable_outside(rules: Rules, approved: Sequence[str]) -> list[str]:
    """The paths that the user approved, and a worktree's repository. They exist and have no links in them."""
    paths = [*(_checked(rules, path) for path in approved), *shared_git_folder(rules.root)]
    home = os.path.realpath(Path.home())
    if within_any(home, [rules.root, *paths]):
        with suppress(OSError):  # or a command could make it, and grant itself anything
            Path(home, ".minimal_agent").mkdir(mode=0o700)
    return paths


def _checked(rules: Rules, path: str) -> str:
    given = expanded(os.path.join(rules.root, expanded(path)))  # noqa: PTH118
    real = os.path.realpath(given)
    if real != given:
        raise ToolError(f"{path} leads to {real}. Ask for that path, so that the user sees it.")
    if real == "/" or real.split("/")[1] in ("proc", "sys"):
        raise ToolError(f"{path} cannot be opened to a command. Name a folder of ordinary files.")
    # In a repository's own folder, the survey protects what git would run.
    rules.check(real, shown=path, writing=not real.endswith("/.git"))
    if not Path(real).exists():
        raise ToolError(f"{path} does not exist. Ask for the folder that is to hold it.")
    return real


def shared_git_folder(root: str) -> list[str]:
    """Where a worktree's commits go. The repository must name the worktree too, as anyone can write .git."""
    link = Path(root, ".git")
    with suppress(OSError, ValueError):
        if not link.is_file() or link.stat().st_size >= 4096:
            return []
        own = Path(os.path.realpath(Path(root, link.read_text().removeprefix("gitdir:").strip())))
        if own.parent.name != "worktrees" or not (own / "gitdir").is_file():
            return []
        if os.path.realpath(own / (own / "gitdir").read_text().strip()) == str(link):
            return [str(own.parent.parent)]
    return []
