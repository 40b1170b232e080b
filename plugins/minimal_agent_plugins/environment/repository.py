"""What a git repository tracks, asked of the host's git. Everything here blocks.

A command can write a repository, so none is trusted: nothing that its configuration names is run, and
content is taken only under an id that stands in its own index, which a command can read as well. So a
repository that was made to point at another's objects reveals nothing.
"""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO

from attrs import frozen

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within

from . import disk
from .names import SECRET
from .variables import for_the_host

MAX_BYTES = 32 * 1024 * 1024
MAX_SCANNED = 256 * 1024
"""How much of a hidden file is searched for values to withhold."""
_MAX_STASHES = 50
_SECONDS = 10
_INERT = {
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_PASSED = ("PATH", "LD_LIBRARY_PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")


def real_home() -> str:
    return _resolved(os.path.expanduser("~"))  # noqa: PTH111


@lru_cache(maxsize=8)
def _resolved(home: str) -> str:
    return os.path.realpath(home)


def digest(content: bytes) -> bytes:
    """Line endings do not count, since git converts them."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).digest()


@frozen
class Blob:
    id: bytes
    executable: bool


@frozen
class Repository:
    top: str
    """The working tree."""
    folder: str
    """Git's own folder for that tree."""
    workspace: str

    @classmethod
    def around(cls, path: str, workspace: str) -> "Repository | None":
        """The innermost repository above a path. One that holds the user's home must be the workspace."""
        home = real_home()
        top = path
        while (top := top.rpartition("/")[0]) and (top == workspace or not within(home, top)):
            if os.path.lexists(f"{top}/.git"):
                folder = _own_folder(top, workspace)
                return cls(top, folder, workspace) if folder else None
        return None

    def relative(self, path: str) -> bytes:
        return os.fsencode(path[len(self.top) + 1 :])

    def ask(self, *arguments: str, stdin: bytes = b"", into: IO[bytes] | None = None) -> bytes:
        """Git's output, which is empty if there is no git or it fails."""
        if not os.path.lexists(f"{self.folder}/HEAD"):  # git takes it for no repository
            return b""
        passed = {name: os.environ[name] for name in _PASSED if name in os.environ}
        variables = for_the_host(passed, Path(self.workspace)) | _INERT
        program = shutil.which("git", path=variables.get("PATH", ""))
        if not program:
            return b""
        place = [f"--git-dir={self.folder}", f"--work-tree={self.top}"]
        try:
            done = subprocess.run(
                [program, *place, "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", *arguments],
                input=stdin,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self.top,
                env=variables,
                timeout=_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            return b""
        return done.stdout or b""

    def blobs(self, names: Sequence[bytes]) -> Iterator[tuple[bytes, bytes | None]]:
        """The id and the content of each, unchecked. What is no blob, or too large, has no content."""
        if not names:
            return
        with tempfile.TemporaryFile() as output:
            self.ask("cat-file", "--batch", stdin=b"\n".join(names) + b"\n", into=output)
            output.seek(0)
            for _ in names:
                yield _next_object(output)

    def contents(self, names: Sequence[bytes]) -> list[bytes]:
        """The starts of these blobs, unchecked: only to be withheld, never to be shown."""
        return [(content or b"")[:MAX_SCANNED] for _, content in self.blobs(names)]

    def stashed(self) -> list[tuple[str, bytes]]:
        """The paths and blob ids that the newest stashes changed or added."""
        stashes = self.ask("rev-list", "-g", f"--max-count={_MAX_STASHES}", "refs/stash", "--").split()
        if not stashes:
            return []
        commits = []
        for line in self.ask("rev-list", "--no-walk", "--parents", *map(os.fsdecode, stashes)).splitlines():
            stash, *parents = line.split()  # the commit that it began at, the index, the untracked files
            commits += [b" ".join([stash, *parents[:1]]), *parents[1:]]
        changes = self.ask("diff-tree", "--stdin", "-r", "-z", "--root", stdin=b"\n".join(commits) + b"\n")
        found = re.findall(rb":\d+ 100\d+ \w+ (\w+) [AMT]\0([^\0]+)\0", changes)
        return [(f"{self.top}/{os.fsdecode(name)}", id) for id, name in found]

    def ignored(self, paths: Sequence[str]) -> set[str]:
        # The dot keeps a leading colon from being read as a pattern.
        asked = {b"./" + self.relative(path): path for path in paths}
        found = self.ask("check-ignore", "--stdin", "-z", stdin=b"\0".join(asked) + b"\0")
        return {asked[each] for each in found.split(b"\0") if each in asked}


def _own_folder(top: str, workspace: str) -> str | None:
    """Anyone can write a .git file, so where it leads must be a submodule's folder, or name it in return."""
    link = Path(top, ".git")
    if link.is_dir():
        return None if link.is_symlink() else str(link)
    with suppress(OSError, ToolError, ValueError):
        named = os.fsdecode(disk.read(top, str(link), 0, 4096)).removeprefix("gitdir:").strip()
        folder = os.path.realpath(Path(top, named))
        outer = Repository.around(top, workspace)
        if outer and within(folder, outer.folder):
            return folder
        back = os.fsdecode(disk.read(folder, f"{folder}/gitdir", 0, 4096)).strip()
        if os.path.normpath(Path(folder, back)) == str(link):
            return folder
    return None


class Index:
    """A repository's index as it stood at one moment."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.stamp = self.stamp_of(repository)
        self._listing = b"\0" + repository.ask("ls-files", "--stage", "-z")
        self._contents: dict[str, bytes | None] = {}
        self._in_commit: dict[str, bytes] = {}

    @staticmethod
    def stamp_of(repository: Repository) -> list[object]:
        """Changes when the index does, the current commit or the stashes."""
        stamp: list[object] = []
        for name in ("index", "logs/HEAD", "logs/refs/stash"):
            with suppress(OSError):
                status = os.stat(f"{repository.folder}/{name}")  # noqa: PTH116
                stamp.append((status.st_ino, status.st_ctime_ns, status.st_size))
        return stamp

    def tracks_below(self, folder: str) -> bool:
        return b"\t" + self.repository.relative(folder) + b"/" in self._listing

    def blob(self, path: str) -> Blob | None:
        """The entry of a tracked regular file."""
        end = self._listing.find(b"\t" + self.repository.relative(path) + b"\0")
        if end < 0:
            return None
        entry = self._listing[self._listing.rfind(b"\0", 0, end) + 1 : end]
        match = re.fullmatch(rb"100(644|755) (\w+) \d", entry)
        return Blob(match[2], match[1] == b"755") if match else None

    def content(self, path: str) -> bytes | None:
        """What git takes for an unchanged file. None if that is unknown, as under a filter that encrypts."""
        if path not in self._contents:
            self._contents[path] = self._content(path)
        return self._contents[path]

    def _content(self, path: str) -> bytes | None:
        blob, repository = self.blob(path), self.repository
        if blob is None or not self._holds(blob.id):
            return None
        name = b"./" + repository.relative(path)
        attribute = repository.ask("check-attr", "--stdin", "-z", "filter", stdin=name + b"\0")
        if not attribute.endswith((b"\0unspecified\0", b"\0unset\0")):
            return None
        [(_, content)] = repository.blobs([blob.id])
        return content

    @cached_property
    def _secrets(self) -> list[str]:
        top = self.repository.top
        entries = (entry.partition(b"\t") for entry in self._listing.split(b"\0"))
        paths = {f"{top}/{os.fsdecode(name)}": None for mode, _, name in entries if mode.startswith(b"100")}
        return [path for path in paths if SECRET.pattern.search(path)]

    @cached_property
    def committed(self) -> dict[str, bytes]:
        """The digests of the files with a secret's name whose entries are as in the current commit."""
        return self.committed_among(self._secrets)

    @cached_property
    def uncommitted(self) -> list[tuple[str, bytes]]:
        """The staged and stashed versions of files with a secret's name, each with its path."""
        staged = ((path, self.blob(path)) for path in self._secrets if path not in self.committed)
        blobs = [(path, blob.id) for path, blob in staged if blob]
        blobs += [(path, id) for path, id in self.repository.stashed() if SECRET.pattern.search(path)]
        contents = self.repository.contents([id for _, id in blobs])
        return [(path, content) for (path, _), content in zip(blobs, contents, strict=True)]

    def in_commit(self, path: str) -> bytes:
        """The start of what the current commit has at a path, unchecked: never to be shown."""
        if path not in self._in_commit:
            name = b"HEAD:" + self.repository.relative(path)
            self._in_commit[path] = b"" if b"\n" in name else self.repository.contents([name])[0]
        return self._in_commit[path]

    def committed_among(self, paths: Sequence[str]) -> dict[str, bytes]:
        paths = [path for path in paths if "\n" not in path]
        names = [b"HEAD:" + self.repository.relative(path) for path in paths]
        found = {}
        for path, (id, content) in zip(paths, self.repository.blobs(names), strict=True):
            blob = self.blob(path)
            if content is not None and blob and blob.id == id and self._holds(id):
                found[path] = digest(content)
        return found

    def _holds(self, id: bytes) -> bool:
        """Whether the id is in the index file itself. Git follows links, so its listing is no proof."""
        return bytes.fromhex(id.decode()) in self._file

    @cached_property
    def _file(self) -> bytes:
        repository = self.repository
        return disk.head(f"{repository.folder}/index", 16 * MAX_BYTES, repository.workspace) or b""


def _next_object(output: IO[bytes]) -> tuple[bytes, bytes | None]:
    """The next id and content in the output of `git cat-file --batch`."""
    match = re.fullmatch(rb"(\w+) (\w+) (\d+)\n", output.readline())
    if not match:
        return b"", None
    size = int(match[3])
    if match[2] != b"blob" or size > MAX_BYTES:
        output.seek(size + 1, io.SEEK_CUR)
        return match[1], None
    return match[1], output.read(size + 1)[:size]
