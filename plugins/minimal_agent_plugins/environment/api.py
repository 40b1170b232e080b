"""What other plugins use to reach files and run programs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, Protocol, TypeVar

from attrs import frozen
from pydantic import BaseModel

from minimal_agent import SessionView
from minimal_agent.tools import BaseTool, ToolContext, ToolError

from .capture import Capture
from .config import EnvironmentConfig
from .installation import INSTALLATION_REASON, installed_in
from .names import SECRET, holds_secrets
from .variables import for_a_command, for_the_host, is_ordinary

__all__ = [
    "INSTALLATION_REASON",
    "SECRET",
    "Backups",
    "Capture",
    "Entry",
    "Environment",
    "EnvironmentConfig",
    "Kind",
    "Listing",
    "PathPolicy",
    "ReadableFolders",
    "Refused",
    "WorkspaceTool",
    "enforces_read_only",
    "for_a_command",
    "for_the_host",
    "holds_secrets",
    "host_environment",
    "installed_in",
    "is_ordinary",
    "secrets_in",
    "without_match",
]

Kind = Literal["file", "folder", "special", "missing"]
In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")


class Refused(ToolError):
    """A path is off limits. The message names the rule."""

    def __init__(self, path: str, rule: str, reason: str) -> None:
        super().__init__(f'{path} is refused by the rule "{rule}": {reason}')
        self.rule = rule


@frozen
class Entry:
    """A file or a folder."""

    path: str
    """With links resolved. Relative to the workspace, or absolute if it is in a readable folder outside."""
    kind: Kind
    """A "special" one is a pipe, socket or device."""
    size: int = 0
    modified: float = 0.0


@frozen
class Listing:
    """What `Environment.walk` found."""

    entries: list[Entry]
    gaps: list[str]
    """What could not be listed and why, as sentences."""


class Environment(Protocol):
    """One tree of files, and the programs that run in it.

    `workspace` is the folder as the user knows it. A `path` is the model's text, absolute or
    relative to the workspace, and only the environment may resolve it: the tree can be elsewhere.
    Methods raise `Refused` for a path that is off limits, and `ToolError` for other failures.
    """

    async def sandboxed(self) -> bool:
        """Whether commands are wholly confined, so that they may run without asking. It may test that."""

    @property
    def no_commands(self) -> str | None:
        """Why it cannot run commands at all, if it cannot. The shell is then not offered."""

    async def stat(self, workspace: Path, path: str, *, writing: bool = False) -> Entry:
        """Describe a path that may be read or, with `writing`, written."""

    async def read(self, workspace: Path, path: str, *, size: int, start: int = 0) -> bytes:
        """`size` bytes of a regular file, or fewer at its end."""

    async def read_many(self, workspace: Path, paths: Sequence[str], *, size: int) -> dict[str, bytes]:
        """The first `size` bytes of each file, in one round trip. Unreadable ones are left out."""

    async def write(self, workspace: Path, path: str, data: bytes, *, replacing: bytes | None) -> None:
        """Write a whole file atomically, keeping its mode and making its folders.

        It fails unless the file still holds `replacing`, or is still missing if that is None.
        """

    async def walk(
        self,
        workspace: Path,
        path: str = ".",
        *,
        depth: int | None = None,
        keep: Callable[[str], bool] | None = None,
    ) -> Listing:
        """The files and folders below a folder, sorted by path, `depth` levels down.

        Ignored and unreadable paths are left out, and no link is followed into a folder or out of
        the workspace. `keep` picks by the path below `path`, and may be called in another thread.

        One that sets `reports_as_it_walks` also takes `report=`, and calls it with each folder's entries.
        """

    async def run(
        self,
        workspace: Path,
        argv: Sequence[str],
        *,
        timeout: float,
        stdout: Capture,
        stderr: Capture | None = None,
        stdin: bytes = b"",
        network: bool = False,
        outside: Sequence[str] = (),
        read_only: bool = False,
    ) -> int | None:
        """Run a program in the workspace, with no terminal and no secrets in its variables.

        Returns its exit status, or None if `timeout` seconds passed. A timeout or a cancellation
        kills all that it started, and the captures keep what came until then. Otherwise what it left
        in the background lives until the session closes. With no `stderr`, both streams go to `stdout`.

        A confined program gets the network only with `network`, and can also write the paths in `outside`.
        The caller must have had both approved. `stderr` gets a note if a hidden file affected the result.
        The secrets in hidden files are withheld from `stdout`.

        `read_only` is passed only to an environment that offers it: see `enforces_read_only`. The program
        then changes nothing that outlasts it, leaves nothing running, and cannot reach other programs.
        """


async def enforces_read_only(environment: Environment | None) -> bool:
    """Whether `run(..., read_only=True)` is wholly enforced, so that such a command need not ask.

    An environment offers that with a method `async def enforces_read_only(self) -> bool`.
    """
    method = getattr(environment, "enforces_read_only", None)
    return bool(method and await method())


async def secrets_in(environment: Environment | None, workspace: Path) -> set[bytes]:
    """What `run` would withhold from the output of a program that started now.

    An environment that can tell has a method of this name, with the other argument.
    """
    method = getattr(environment, "secrets_in", None)
    return await method(workspace) if method else set()


async def without_match(
    environment: Environment, workspace: Path, paths: Sequence[str], pattern: str, multiline: bool
) -> set[str]:
    """Among files that `walk` listed, some that a search need not read, since `pattern` is not in them.

    The pattern is in ripgrep's syntax, and a byte that is not UTF-8 counts as U+FFFD. An environment that
    can tell has a method of this name, with the other arguments.
    """
    method = getattr(environment, "without_match", None)
    return await method(workspace, paths, pattern, multiline) if method else set()


class PathPolicy(Protocol):
    """The user's own limits on paths, which an environment enforces beside its built-in ones."""

    def places(self, workspace: str) -> Sequence[tuple[str, bool]]:
        """Where its limits start outside the workspace, and whether to look below each. Blocks."""

    def refusal(self, workspace: str, path: str, *, writing: bool) -> str | None:
        """Why an absolute path is off limits, if it is. What cannot be read cannot be written either."""


class Backups(Protocol):
    """Keeps what file tools replace, if a plugin provides it."""

    async def save(self, file: Path, content: bytes) -> None:
        """Called before a file that holds `content` is changed. A `ToolError` stops the change."""


class ReadableFolders:
    """Folders outside the workspace that this session may read, such as a skill's.

    They cannot be written, and secrets in them stay off limits.
    """

    lifetime: ClassVar[str] = "session"

    def __init__(self) -> None:
        self.folders: tuple[Path, ...] = ()

    def add(self, folder: Path) -> None:
        """Let this session read a folder."""
        if folder not in self.folders:
            self.folders += (folder,)


class WorkspaceTool(BaseTool[In, Out]):
    """A tool that acts in the workspace it was given, or else in the session's."""

    def __init__(self, workspace_root: Path | str | None = None) -> None:
        self.workspace_root = None if workspace_root is None else Path(workspace_root).expanduser().absolute()

    def workspace(self, ctx: ToolContext) -> Path:
        """The folder to act in. Raises `ToolError` if there is none."""
        root = self.workspace_root or ctx.session.workspace_root
        if root is None:
            raise ToolError(f"{self.name} has no workspace. Give workspace_root to the tool or to the agent.")
        return root


def host_environment(
    session: SessionView,
    readable: ReadableFolders,
    config: EnvironmentConfig,
    policy: PathPolicy | None = None,
) -> Environment:
    """File access under the rules, with no sandbox. For a command that only reads files."""
    from .host import HostEnvironment  # it imports this module

    return HostEnvironment(session, readable, config, policy)
