"""A private git directory, for reading ignore rules, and the blobs in which older snapshots are stored.

It has no index, ref or config, so there is no lock that a crash could leave.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from minimal_agent import MinimalAgentError
from minimal_agent_plugins.environment.api import for_the_host

_SETTINGS = ("core.fsmonitor=false", "core.ignoreCase=false")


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
        """`options` are the `cwd`, `input` or `stdout` of `subprocess.run`."""
        options.setdefault("cwd", self.directory)
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        private = {
            "PATH": self._variables["PATH"],
            "GIT_DIR": str(self.directory),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "",
            "GIT_FLUSH": "0",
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

    def blobs(self, ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        if not ids:
            return
        with tempfile.TemporaryFile(dir=self.directory) as stream:
            self.run("cat-file", "--batch", input="".join(f"{id}\n" for id in ids).encode(), stdout=stream)
            stream.seek(0)
            for id in ids:
                size = stream.readline().split()[-1]
                if not size.isdigit():
                    raise self.damaged()
                yield id, stream.read(int(size) + 1)[:-1]

    def damaged(self) -> RewindError:
        return RewindError(f"the snapshots in {self.directory} are damaged")

    def _spawn(self, args: Sequence[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
        options.setdefault("stdout", subprocess.PIPE)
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
