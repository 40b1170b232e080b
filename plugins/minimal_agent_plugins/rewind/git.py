"""A private git directory, as a store of blobs and a reader of ignore rules.

It has no index, ref or config, so there is no lock that a crash could leave for long.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from minimal_agent import MinimalAgentError
from minimal_agent_plugins.environment.api import for_the_host

_SETTINGS = ("core.fsmonitor=false", "core.fsync=all", "core.compression=1", "core.ignoreCase=false")
_LEFTOVERS = ("*.lock", "fast_import_crash_*", "objects/pack/*.keep", "objects/*/tmp_*")


class RewindError(MinimalAgentError):
    """Files cannot be saved or restored. The message says why."""


def blob_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Git:
    """It blocks, for no longer than `seconds` in all."""

    def __init__(self, directory: Path, workspace: Path, seconds: float) -> None:
        self.directory = directory
        self._variables = for_the_host(os.environ, workspace)
        if not (program := shutil.which("git", path=self._variables.get("PATH", ""))):
            raise RewindError("git is not installed outside the workspace")
        self._program = program
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        # A session may have come with a clone, and a link would lead writes elsewhere.
        if directory.is_symlink() or any(each.is_symlink() for each in directory.glob("*")):
            raise RewindError(f"the snapshots in {directory} hold a symbolic link")
        for folder in (directory, directory / "objects", directory / "refs"):
            folder.mkdir(mode=0o700, exist_ok=True)
        if not (head := directory / "HEAD").exists() or not head.stat().st_size:
            head.write_text("ref: refs/heads/main\n")

    def time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._too_slow()
        return left

    def run(self, *args: str, ok: Sequence[int] = (0,), index: str | None = None, **options: Any) -> bytes:
        """`options` are the `cwd`, `input`, `stdin` or `stdout` of `subprocess.run`."""
        options.setdefault("cwd", self.directory)
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        private = {
            "PATH": self._variables["PATH"],
            "GIT_DIR": str(self.directory),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "",
            **({"GIT_INDEX_FILE": index} if index else {}),
        }
        done = self._spawn([*settings, *args], env=private, **options)
        if done.returncode not in ok:
            raise RewindError(f"git failed: {done.stderr.decode(errors='replace').strip()[:300]}")
        return done.stdout or b""

    def ask_users(self, folder: Path, *args: str) -> str:
        """A read-only question about the user's own setup. Empty if there is no answer."""
        kept = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
        env = {k: v for k, v in self._variables.items() if not k.startswith("GIT_") or k in kept}
        env["GIT_ALLOW_PROTOCOL"] = ""  # a partial clone would fetch an object that it lacks
        done = self._spawn(args, cwd=folder, env=env)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    @contextmanager
    def storing(self) -> Iterator[Callable[[bytes], object]]:
        """Gives a function that takes blobs. They are on disk once the block is left."""
        for pattern in _LEFTOVERS:
            for leftover in self.directory.glob(pattern):
                leftover.unlink(missing_ok=True)
        with tempfile.TemporaryFile(dir=self.directory) as stream:
            yield lambda data: stream.writelines((b"blob\ndata %d\n" % len(data), data, b"\n"))
            stream.seek(0)
            self.run("fast-import", "--quiet", "--depth=0", stdin=stream)

    @contextmanager
    def reading(self, ids: Iterable[str]) -> Iterator[Callable[[str], bytes]]:
        """Gives a function that returns these blobs, all of which are first found to be whole."""
        places: dict[str, tuple[int, int]] = {}
        wanted = list(dict.fromkeys(ids))
        with tempfile.TemporaryFile(dir=self.directory) as stream:
            self.run("cat-file", "--batch", input="".join(f"{id}\n" for id in wanted).encode(), stdout=stream)
            stream.seek(0)
            for id in wanted:
                size = stream.readline().split()[-1]
                start = stream.tell()
                if not size.isdigit() or blob_id(stream.read(int(size) + 1)[:-1]) != id:
                    raise RewindError(f"the snapshots in {self.directory} are damaged")
                places[id] = int(size), start
            yield lambda id: os.pread(stream.fileno(), *places[id])

    def _spawn(self, args: Sequence[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
        options.setdefault("stdout", subprocess.PIPE)
        if "stdin" not in options:
            options.setdefault("input", b"")
        argv, seconds = [self._program, *args], self.time_left()
        try:
            return subprocess.run(
                argv, stderr=subprocess.PIPE, timeout=seconds, start_new_session=True, **options
            )
        except subprocess.TimeoutExpired:
            raise self._too_slow() from None

    def _too_slow(self) -> RewindError:
        return RewindError(f"it took over {self._seconds:g} s (rewind.max_seconds)")
