"""The /tmp of one read-only command. Everything here blocks."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

SESSION_TEMP = "/run/session-tmp"
"""Where the command can read the session's own /tmp."""
_PRIVATE = ".read-only"
TMPDIR = f"/tmp/{_PRIVATE}"
"""Not /tmp itself, where a tool would find its folder from a writing command, and fail to write there."""
LEFT_RUNNING = "this command ran read-only, so what it left running was stopped"

# Keeps common tools from trying to write their caches and locks in the workspace.
VARIABLES = {
    "TMPDIR": TMPDIR,
    "XDG_CACHE_HOME": f"{TMPDIR}/.cache",
    "npm_config_cache": f"{TMPDIR}/.cache/npm",
    "GIT_OPTIONAL_LOCKS": "0",
    # pytest's default cache follows this. Its cache_dir option would be an error with -p no:cacheprovider.
    "TOX_ENV_DIR": TMPDIR,
    "RUFF_CACHE_DIR": f"{TMPDIR}/.cache/ruff",
    "MYPY_CACHE_DIR": f"{TMPDIR}/.cache/mypy",
    "HYPOTHESIS_STORAGE_DIRECTORY": f"{TMPDIR}/.cache/hypothesis",
    "COVERAGE_FILE": f"{TMPDIR}/.coverage",
}


def names_in_tmp(mounted: Collection[str]) -> list[str]:
    """The names in /tmp that lead to these paths."""
    return sorted({path.split("/")[2] for path in mounted if path.startswith("/tmp/")})


class Throwaway:
    """It starts with a link to each thing in the session's /tmp, and is removed when the command ends."""

    def __init__(self, session_temp: str, channels: Collection[str]) -> None:
        self._session_temp = Path(session_temp)
        self._folder = tempfile.TemporaryDirectory(dir=self._session_temp.parent, ignore_cleanup_errors=True)
        self.path = self._folder.name
        self.channels = {path: SESSION_TEMP + path.removeprefix(session_temp) for path in channels}
        """What in the session's /tmp could lead to a running job, and where the command would find it."""
        self._given: set[str] = set()
        self._links: set[str] = set()

    def fill(self, mount_points: Collection[str]) -> None:
        self._given = {_PRIVATE, *mount_points}
        self._links = {path.name for path in self._session_temp.iterdir()} - self._given
        Path(self.path, _PRIVATE).mkdir()
        for name in self._links:
            Path(self.path, name).symlink_to(f"{SESSION_TEMP}/{name}")

    def discarded(self, command: str) -> list[str]:
        """What the command changed in /tmp, and what it names in TMPDIR, where its tools leave litter."""
        try:
            names = {path.name for path in Path(self.path).iterdir()} - self._given
            kept = {name for name in names & self._links if Path(self.path, name).is_symlink()}
            private = os.listdir(f"{self.path}/{_PRIVATE}")  # noqa: PTH208
        except OSError:
            return ["/tmp"]
        # Only a command or a script that spells /tmp out writes there, since TMPDIR leads elsewhere.
        paths = [f"/tmp/{name}" for name in (names | self._links) - kept]
        uses_mktemp = re.search(r"\bmktemp\b", command)
        for name in private:
            is_named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", command)
            if is_named or (uses_mktemp and name.startswith("tmp.")):
                paths.append(f"$TMPDIR/{name}")
        return sorted(paths)

    def close(self) -> None:
        self._folder.cleanup()
