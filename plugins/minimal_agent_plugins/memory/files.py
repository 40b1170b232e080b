"""Memories as markdown files in `.minimal_agent/memory`, which people can edit."""

import logging
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from minimal_agent.tools import ToolError

from .api import Memories
from .format import MAX_BYTES, index, split

INDEX = "MEMORY.md"


class FileMemories(Memories):
    def texts(self, workspace: Path, agent: str | None) -> dict[str, str]:
        texts = {}
        for name, path in _paths(_folder(workspace, agent)).items():
            try:
                texts[name] = _read(path)
            except (OSError, ToolError) as error:
                logging.getLogger("minimal_agent").warning("A memory is skipped: %s", error)
        return texts

    def change(
        self, workspace: Path, agent: str | None, name: str, edit: Callable[[str | None], str | None]
    ) -> None:
        from filelock import FileLock

        folder = _folder(workspace, agent)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(_unlinked(folder / ".lock"), timeout=30):
            path = _paths(folder).get(name, folder / f"{name}.md")
            if path.parent != folder or path.name.lower() == INDEX.lower():
                raise ToolError(f"{name!r} cannot name a memory.")
            old = _read(path) if os.path.lexists(path) else None
            new = edit(old)
            if old is not None and (new is None or split(old)[1].strip() not in new):
                # A person may have written it, so it can be got back.
                _unlinked(folder / ".forgotten").mkdir(exist_ok=True)
                _write(folder / ".forgotten" / f"{path.stem}-{secrets.token_hex(3)}.md", old)
            if new is None:
                path.unlink(missing_ok=True)
            else:
                _write(path, new)
            lines = [
                "<!-- Generated. Edit the memories, not this file. -->",
                *index(self.texts(workspace, agent)),
            ]
            _write(folder / INDEX, "\n".join(lines) + "\n")


def _folder(workspace: Path, agent: str | None) -> Path:
    shared = workspace.resolve() / ".minimal_agent" / "memory"
    return _unlinked(shared / "agents" / quote(agent, safe="").replace(".", "%2E") if agent else shared)


def _unlinked(path: Path) -> Path:
    """A cloned repository could point one anywhere."""
    if path.resolve() != path:
        raise ToolError(f"{path} leads through a link, which memory does not follow.")
    return path


def _paths(folder: Path) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {
        path.stem.lower(): path
        for path in files
        if path.suffix.lower() == ".md"
        and path.name.lower() != INDEX.lower()
        and not path.name.startswith(".")
    }


def _read(path: Path) -> str:
    if not _unlinked(path).is_file() or path.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is not a file of at most 64 KiB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text.") from None


def _write(path: Path, text: str) -> None:
    new = path.with_name(f".{secrets.token_hex(6)}.new")
    try:
        with new.open("xb") as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
