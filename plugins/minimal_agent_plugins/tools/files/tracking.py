"""Which version of each file a session has seen, so that it never overwrites another."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from heapq import nlargest
from pathlib import Path
from posixpath import basename
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from minimal_agent import Message, Role
from minimal_agent.plugins import off_loop
from minimal_agent.session import State
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.environment.api import WorkspaceTool

MAX_WHOLE = 16 * 1024 * 1024
"""The largest file that is held in memory to be changed or searched."""
_SMALL = 32 * 1024
T = TypeVar("T")
Seen = Literal["current", "changed", "unread"]


async def on_bytes(work: Callable[[bytes], T], data: bytes) -> T:
    """Work that is linear in the data. For a little, going to a thread would cost more than the work."""
    return work(data) if len(data) <= _SMALL else await off_loop(work, data)


async def _digest(data: bytes) -> str:
    return (await on_bytes(sha256, data)).hexdigest()


class ReadLog(State):
    name = "files.read"

    def reset(self) -> None:
        self._seen: dict[str, str] = {}
        self._found: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        if "found" in data:
            self._found.update(data["found"])
        else:
            self._seen[data["path"]] = data["sha256"]

    def found(self, workspace: Path, paths: Iterable[str]) -> None:
        """A search showed these files, which is enough for an edit and not for an overwrite."""
        keys = {str(workspace / path) for path in paths if path.isprintable()}
        if new := keys - self._found - self._seen.keys():
            self.record(found=sorted(new))

    def knows(self, workspace: Path, path: str) -> bool:
        """Whether any version of the file was read or found."""
        key = str(workspace / path)
        return key in self._seen or key in self._found

    async def state_of(self, workspace: Path, path: str, content: bytes) -> Seen:
        seen = self._seen.get(str(workspace / path))
        if seen is None:
            return "unread"
        return "current" if seen == await _digest(content) else "changed"

    async def saw(self, workspace: Path, path: str, content: bytes) -> None:
        key, digest = str(workspace / path), await _digest(content)
        if self._seen.get(key) != digest:
            self.record(path=key, sha256=digest)


def refusal(path: str, seen: Seen) -> ToolError:
    if seen == "unread":
        return ToolError(f"{path} exists and this session has not read it. Read it with read_file first.")
    return ToolError(f"{path} has changed since this session read it. Read it again first.")


def was_shown(messages: Iterable[Message], path: str, quoted: str) -> bool:
    """Whether a result or the user has named the file, or shown a line of what is quoted from it."""
    lines = {" ".join(line.split()) for line in quoted.split("\n")}
    clues = [basename(path), *nlargest(5, filter(None, lines), key=len)]
    for message in messages:
        if message.role is not Role.ASSISTANT and not message.text.startswith(FAILURES):
            text = " ".join(message.text.split())
            if any(clue in text for clue in clues):
                return True
    return False


In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")


class TrackedTool(WorkspaceTool[In, Out]):
    category = "files"

    def __init__(
        self, workspace_root: Path | str | None = None, read_timestamps: dict[str, float] | None = None
    ) -> None:
        """`read_timestamps` has no effect: a tool serves many sessions, and each tracks its own reads."""
        super().__init__(workspace_root)
