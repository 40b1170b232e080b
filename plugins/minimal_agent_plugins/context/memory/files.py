"""Memories as markdown files in `.minimal_agent/memory`, which people can edit.

An owner's are in `.minimal_agent/owners/KEY/memory`, which file tools and commands cannot read.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from minimal_agent.plugins import owner_key
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.files import replace_file
from minimal_agent_plugins._shared.log import log

from .api import Memories, check_name, loses_text
from .format import MAX_BYTES, index, normalized_name

INDEX = "MEMORY.md"
GENERATED = "<!-- Generated. Edit the memories, not this file. -->"


class FileMemories(Memories):
    def texts(self, workspace: Path, agent: str | None, owner: str | None = None) -> dict[str, str]:
        try:
            paths = _paths(_folder(workspace, agent, owner))
        except (OSError, ToolError) as error:
            _skipped(error)
            return {}
        texts = {}
        for name, path in paths.items():
            try:
                texts[name] = _read(path)
            except (OSError, ToolError) as error:
                _skipped(error)
        return texts

    def change(
        self,
        workspace: Path,
        agent: str | None,
        name: str,
        edit: Callable[[str | None], str | None],
        owner: str | None = None,
    ) -> None:
        from filelock import FileLock

        folder = _folder(workspace, agent, owner)
        _make_private(_owner_folder(workspace, owner).parent if owner else _folder(workspace, None, None))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(_refuse_links(folder / ".lock"), timeout=30):
            path = _paths(folder).get(name) or folder / f"{check_name(name)}.md"
            old = _read(path) if os.path.lexists(path) else None
            new = edit(old)
            if old is not None and loses_text(old, new):
                _back_up(path, old)
            if new is None:
                path.unlink(missing_ok=True)
            else:
                _write(path, new)
            _write_index(folder / INDEX, index(self.texts(workspace, agent, owner)))

    def forget(self, owner: str, workspaces: Collection[Path]) -> int:
        removed = 0
        for workspace in workspaces:
            folder = _owner_folder(workspace, owner)
            if folder.exists():
                removed += sum(path.name != INDEX for path in _refuse_links(folder).rglob("*.md"))
                shutil.rmtree(folder)
        return removed


def _make_private(folder: Path) -> None:
    """Git ignores a folder that we make. One that is there already is as its owner wants it."""
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
        (folder / ".gitignore").write_text("*\n")


def _skipped(why: object) -> None:
    log.warning("A memory is skipped: %s", why)


def _back_up(path: Path, text: str) -> None:
    """A person may have written it, so it can be got back."""
    kept = _refuse_links(path.with_name(".forgotten"))
    _make_private(kept)
    _write(kept / f"{path.stem[:50]}-{secrets.token_hex(3)}.md", text)


def _write_index(path: Path, lines: list[str]) -> None:
    """A file of that name which we did not write is someone's notes, and stays."""
    if os.path.lexists(path):
        if path.is_symlink() or not path.is_file():
            return
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(GENERATED)) != GENERATED:
                return
    _write(path, "\n".join([GENERATED, *lines]) + "\n")


def _owner_folder(workspace: Path, owner: str) -> Path:
    return workspace.resolve() / ".minimal_agent" / "owners" / owner_key(owner)


def _folder(workspace: Path, agent: str | None, owner: str | None) -> Path:
    shared = (_owner_folder(workspace, owner) if owner else workspace.resolve() / ".minimal_agent") / "memory"
    return _refuse_links(shared / "agents" / quote(agent, safe="").replace(".", "%2E") if agent else shared)


def _refuse_links(path: Path) -> Path:
    """A cloned repository could point one anywhere."""
    if os.path.realpath(path) != str(path):
        raise ToolError(f"{path} leads through a link, which memory does not follow.")
    return path


def _paths(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), reverse=True) if folder.is_dir() else []:
        if path.suffix.lower() != ".md" or path.name.lower() == INDEX.lower() or path.name.startswith("."):
            continue
        if (first := paths.setdefault(normalized_name(path.stem), path)) != path:
            _skipped(f"{path} has the same name as {first.name}. Rename one.")
    return paths


def _read(path: Path) -> str:
    if not _refuse_links(path).is_file() or path.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is not a file of at most 64 KiB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text.") from None


def _write(path: Path, text: str) -> None:
    replace_file(path, text.encode(errors="replace"))
