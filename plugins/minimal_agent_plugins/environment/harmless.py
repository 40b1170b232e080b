"""Files that have a secret's name and need no hiding. It looks at the disk, so it blocks."""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path

from attrs import frozen

from minimal_agent_plugins._shared.paths import within

from . import disk, npmrc
from .names import CREDENTIAL_FILES, SECRET
from .repository import MAX_BYTES, Index, Repository, digest, real_home

# Installed packages ship keys for their tests, as pytest-httpbin does.
_IN_A_PACKAGE = re.compile(r"/(site-packages|node_modules|vendor/bundle)/[^./][^/]*/")
_TEST_KEYS = (".pem", ".key", ".p12", ".pfx")


@frozen
class _Content:
    stamp: tuple[int, int] | None
    digest: bytes
    has_no_secret: bool


class CommittedFiles:
    """One workspace's. A file is harmless if it holds what is committed, or what the model made of that.

    The file's own bytes are compared with the commit's. What git's status says is never asked, since a
    command can make it say anything.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._indexes: dict[Repository, Index] = {}
        self._contents: dict[str, _Content] = {}
        self._shown: dict[str, set[bytes]] = {}
        """The digests that each file has had while it was harmless."""
        self._sealed: dict[str, bytes] = {}
        """The digests of the secrets that the user staged and a command committed, which stay hidden."""

    def __contains__(self, path: str) -> bool:
        real = os.path.realpath(path)
        if self._is_users_own(real):
            return False
        if Path(real).is_dir():  # its files are then judged one by one
            index = self.index(real)
            return bool(index and index.tracks_below(real))
        if self._came_with_a_package(real):
            return True
        content = self._content(real)
        if content is None:
            return False
        if content.digest in self._shown.get(real, ()):
            return True
        if self._committed(real) == content.digest and not self.is_sealed(real):
            self._shown.setdefault(real, set()).add(content.digest)
            return True
        return content.has_no_secret

    def _came_with_a_package(self, path: str) -> bool:
        installed = within(path, self._root) and _IN_A_PACKAGE.search(path, len(self._root))
        return bool(installed and (path.endswith(_TEST_KEYS) or CREDENTIAL_FILES.pattern.search(path)))

    def may_show(self, path: str, data: bytes) -> bool:
        """Whether this version of a file is harmless, though it is not the committed one."""
        # Under any path, since `git mv` stages a committed file under a new one.
        shown = set[bytes]().union(*self._shown.values())
        return digest(data) in shown or _has_no_secret(path, data)

    def is_sealed(self, path: str) -> bool:
        """Whether what is committed of it is so only because a command committed the user's staged secret."""
        return path in self._sealed and self._sealed[path] == self._committed(path)

    def seal(self, staged: Mapping[str, bytes]) -> None:
        """Call it after a command, with the digests of the secrets that were staged before it."""
        self._sealed |= {path: each for path, each in staged.items() if self._committed(path) == each}

    def _committed(self, path: str) -> bytes | None:
        index = self.index(path)
        if index is None or index.blob(path) is None:
            return None
        # A link with a secret's name can lead to a file with any name.
        return (index.committed if SECRET.pattern.search(path) else index.committed_among([path])).get(path)

    def index(self, path: str) -> Index | None:
        """That of the repository around a path."""
        repository = Repository.around(path, self._root)
        if repository is None:
            return None
        index = self._indexes.get(repository)
        if index is None or index.stamp != Index.stamp_of(repository):
            index = self._indexes[repository] = Index(repository)
        return index

    def wrote(self, path: str, data: bytes) -> None:
        """What the model has written to a file that it could read is no secret from it."""
        if path in self._shown:
            self._shown[path].add(digest(data))

    def before_a_command(self) -> Callable[[], None]:
        """Call the result afterwards: its changes to the tracked files that it can read are harmless."""
        return partial(self._follow, [path for path in list(self._shown) if self._is_as_shown(path)])

    def _follow(self, paths: list[str]) -> None:
        for path in paths:
            content = self._content(path)
            if content and content.digest not in self._shown[path]:
                index = self.index(path)
                if index and index.blob(path):
                    self._shown[path].add(content.digest)

    def _is_as_shown(self, path: str) -> bool:
        content = self._content(path)
        return bool(content and content.digest in self._shown[path])

    def _is_users_own(self, path: str) -> bool:
        """Such as ~/.npmrc, which programs outside the sandbox obey."""
        dotted = f"{real_home()}/."
        return path.startswith(dotted) and not (
            self._root.startswith(dotted)
            and within(path, self._root)
            and not SECRET.pattern.search(self._root)
        )

    def _content(self, path: str) -> _Content | None:
        try:
            status = os.lstat(path)
        except OSError:
            return None
        known = self._contents.get(path)
        if known and known.stamp == (status.st_ino, status.st_ctime_ns):
            return known
        stamp = disk.stamp(status)
        data = disk.head(path, MAX_BYTES, self._root) if status.st_size < MAX_BYTES else None
        if data is None:
            return None
        content = self._contents[path] = _Content(stamp, digest(data), _has_no_secret(path, data))
        return content


def _has_no_secret(path: str, data: bytes) -> bool:
    if path.endswith("/.npmrc"):
        return npmrc.settings(data) == npmrc.lines(data)
    # As in the bundle that every virtualenv needs for TLS.
    return path.endswith(".pem") and b"BEGIN CERTIFICATE" in data and b"PRIVATE KEY" not in data


harmless_in = lru_cache(maxsize=64)(CommittedFiles)
"""Shared by a process's sessions, so that an agent can read what its sub-agent wrote."""
