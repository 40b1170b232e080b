"""AGENTS.md and CLAUDE.md: the user's own, the repository's down to the workspace, and those below it."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from minimal_agent import Message, Role, SessionView
from minimal_agent.context import Placement
from minimal_agent.plugins import catch_up, off_loop, with_services
from minimal_agent_plugins._shared.files import repository_top
from minimal_agent_plugins.environment.api import (
    Environment,
    EnvironmentConfig,
    PathPolicy,
    ReadableFolders,
    host_environment,
)

from .files import NOISE

NAMES = ("AGENTS.md", "agents.md", "Agents.md", "CLAUDE.md")
"""A folder's first that says anything is used."""
USERS_OWN = "~/.minimal_agent/AGENTS.md"
MAX_FILE = 64 * 1024
MAX_TOTAL = 128 * 1024
MAX_DEPTH = 32
_ONLY_POINTS = re.compile(r"@?(\./)?(AGENTS|CLAUDE)\.md", re.IGNORECASE)


class AgentsMdSource:
    """Gives the model the instructions that hold in the whole workspace."""

    name = "agentsMd"
    placement = Placement.RUN
    stays = True
    include = "unless_listed"
    lifetime = "process"

    @with_services
    async def gather(
        self,
        session: SessionView,
        *,
        environment: Environment,
        config: EnvironmentConfig,
        policy: PathPolicy | None = None,
    ) -> str | None:
        """The user's own, then each folder's from the repository's root down: 64 KiB each, 128 KiB in all."""
        root = session.workspace_root
        if root is None:
            return None
        files: dict[str, str] = {}
        for folder, shown in await off_loop(_outside, root):
            # Only for this read: the model's tools get no further than before.
            readable = ReadableFolders()
            readable.add(folder)
            found = await host_environment(session, readable, config, policy).read_many(
                root, shown, size=MAX_FILE + 1
            )
            files |= _one_for_each_folder(found)
        own = _one_for_each_folder(await environment.read_many(root, NAMES, size=MAX_FILE + 1))
        if not files:
            return next(iter(own.values()), None)
        # The nearest matter most, so they are the last to be left out.
        kept = _within_limit(reversed((files | own).items()))
        sections = [f"From {path}:\n{text}" for path, text in reversed(kept.items())]
        return "\n\n".join(["Where these disagree, the later one holds.", *sections])


class FolderInstructions:
    """Gives the model the instructions of a folder below the workspace, once it uses a file there."""

    name = "folderInstructions"
    placement = Placement.RUN
    stays = True
    again_after = ("read_file", "edit_file", "edit_notebook", "write_file")
    include = "unless_listed"
    lifetime = "session"

    def __init__(self) -> None:
        self._seen: list[Message] = []
        self._used: dict[str, None] = {}
        """The folders of the files that those messages use."""
        self._folders: set[str] = set()
        self._files: dict[str, str] = {}

    @with_services
    async def gather(self, session: SessionView, *, environment: Environment) -> Mapping[str, str] | None:
        """Within a run, only new folders are read."""
        root, transcript = session.workspace_root, session.transcript
        if root is None or not transcript:
            return None
        known = len(self._seen)
        if catch_up(self._seen, transcript[:]) < known:
            known, self._used = 0, {}
        if transcript[-1].role is not Role.TOOL or known in (0, len(transcript)):
            self._folders, self._files = set(), {}
        paths = dict.fromkeys(
            str(call.arguments.get("file_path", ""))
            for message in transcript[known:]
            for call in message.tool_calls or ()
            if call.name in self.again_after
        )
        self._used |= dict.fromkeys(folder for path in paths for folder in _folders_of(path, root))
        folders = [each for each in self._used if each not in self._folders]
        if wanted := [f"{each}/{name}" for each in folders for name in NAMES]:
            self._files |= _one_for_each_folder(await environment.read_many(root, wanted, size=MAX_FILE + 1))
        self._folders.update(folders)
        return {
            f"agentsMd {path}": f"For the files in {Path(path).parent}/:\n{text}"
            for path, text in _within_limit(self._files.items()).items()
        }


def _outside(workspace: Path) -> list[tuple[Path, list[str]]]:
    """The files outside the workspace, each group with the folder that its links may not leave. Blocks."""
    groups = []
    users_own = Path(USERS_OWN).expanduser()
    if os.path.isfile(users_own):  # noqa: PTH113
        groups.append((users_own.resolve().parent, [USERS_OWN]))  # it is often a link into their dotfiles
    top = repository_top(workspace) or workspace
    above = [folder for folder in reversed(workspace.parents) if folder.is_relative_to(top)]
    paths = []
    for path in (folder / name for folder in above for name in NAMES):
        with suppress(OSError):
            # Anyone can make a file in a shared ancestor such as /tmp.
            if path.lstat().st_uid in (os.getuid(), workspace.stat().st_uid):
                paths.append(str(path))
    return [*groups, (top, paths)] if paths else groups


def _folders_of(path: str, workspace: Path) -> list[str]:
    """From below the workspace down to a file's own. Installed packages give no instructions."""
    folder = Path(os.path.normpath(workspace / path)).parent
    if not folder.is_relative_to(workspace):
        return []
    parts = folder.relative_to(workspace).parts[:MAX_DEPTH]
    folders: list[str] = []
    for count, part in enumerate(parts, 1):
        if part in NOISE or part == "site-packages" or not part.isprintable():
            break
        folders.append("/".join(parts[:count]))
    return folders


def _one_for_each_folder(found: Mapping[str, bytes]) -> dict[str, str]:
    """The texts, by path."""
    chosen: dict[Path, tuple[str, str]] = {}
    for path, data in found.items():
        text = data[:MAX_FILE].decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
        if len(data) > MAX_FILE:
            text += f"\n({Path(path).name} goes on past 64 KiB.)"
        if text and not _ONLY_POINTS.fullmatch(text):
            chosen.setdefault(Path(path).parent, (path, text))
    return dict(chosen.values())


def _within_limit(files: Iterable[tuple[str, str]]) -> dict[str, str]:
    kept, room = {}, MAX_TOTAL
    for path, text in files:
        size = len(text.encode())
        kept[path] = text if size <= room else f"(Left out: the instructions pass 128 KiB. Read {path}.)"
        room -= size if size <= room else 0
    return kept
