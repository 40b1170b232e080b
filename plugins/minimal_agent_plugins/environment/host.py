"""This machine's own files and processes."""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from attrs import frozen

from minimal_agent import SessionView
from minimal_agent.plugins import PerLoop, off_loop
from minimal_agent.tools import ToolError

from . import disk
from .api import Capture, Entry, Listing, PathPolicy, ReadableFolders
from .capture import WITHHELD, WITHHELD_NOTE
from .config import EnvironmentConfig
from .rules import Rules
from .variables import scrubbed

if TYPE_CHECKING:
    from .covers import Covering
    from .job import Job
    from .protected import ListedFolder

T = TypeVar("T")


@frozen
class Command:
    workspace: Path
    argv: Sequence[str]
    stdin: bytes
    network: bool
    outside: Sequence[str]
    read_only: bool


def _read_many(rules: Rules, paths: Sequence[str], size: int) -> dict[str, bytes]:
    """A folder is located and opened once for all its files. Where a link is on the way, each goes alone."""
    found: dict[str, bytes] = {}
    for above, group in groupby(paths, lambda path: path[: path.rfind("/") + 1]):
        names = [path[len(above) :] for path in group]
        with suppress(OSError, ToolError):
            home, real = rules.locate(above)
            if real == os.path.normpath(os.path.join(rules.root, above)):  # noqa: PTH118
                files = disk.heads(home, real, filter(rules.may_read_in(real), names), size)
                found.update((above + name, content) for name, content in files)
        for path in (above + name for name in names):
            if path not in found:
                with suppress(OSError, ToolError):
                    found[path] = disk.read(*rules.locate(path), 0, size)
    return found


class HostEnvironment:
    """File access keeps to the rules. Commands run with all the user's rights."""

    enters_itself = True
    """At its first command. Most sessions run none, and being entered costs each of them two tasks."""
    reports_as_it_walks = True
    _entered: "PerLoop[HostEnvironment] | None" = None

    def __init__(
        self,
        session: SessionView,
        readable: ReadableFolders,
        config: EnvironmentConfig,
        policy: PathPolicy | None = None,
    ) -> None:
        self._policy = policy
        self._session = session
        self._readable = readable
        self._config = config
        self._background: list[Job] = []
        self._listed: dict[str, ListedFolder] = {}

    async def sandboxed(self) -> bool:
        return False

    async def enforces_read_only(self) -> bool:
        return False

    @property
    def no_commands(self) -> str | None:
        return None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._background:
            await self._background.pop().end()

    async def aclose(self) -> None:
        if self._entered:
            await self._entered.aclose()

    def _rules(self, workspace: Path) -> Rules:
        """Blocks."""
        records, unhide = self._session.records_dir, self._config.unhide
        return Rules(workspace, records, self._readable.folders, self._policy, unhide)

    async def _access(self, workspace: Path, path: str, work: Callable[[Rules], T]) -> T:
        try:
            return await off_loop(lambda: work(self._rules(workspace)))
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror or error}.") from error

    async def stat(self, workspace: Path, path: str, *, writing: bool = False) -> Entry:
        def work(rules: Rules) -> Entry:
            _, real = rules.locate(path, writing=writing)
            try:
                return disk.entry(rules.shown(real), Path(real).stat())
            except FileNotFoundError:
                return Entry(rules.shown(real), "missing")

        return await self._access(workspace, path, work)

    async def read(self, workspace: Path, path: str, *, size: int, start: int = 0) -> bytes:
        return await self._access(workspace, path, lambda rules: disk.read(*rules.locate(path), start, size))

    async def read_many(self, workspace: Path, paths: Sequence[str], *, size: int) -> dict[str, bytes]:
        return await self._access(workspace, ".", lambda rules: _read_many(rules, paths, size))

    async def write(self, workspace: Path, path: str, data: bytes, *, replacing: bytes | None) -> None:
        def work(rules: Rules) -> None:
            home, real = rules.locate(path, writing=True)
            disk.write(home, real, data, replacing)
            rules.harmless.wrote(real, data)

        await self._access(workspace, path, work)

    async def walk(
        self,
        workspace: Path,
        path: str = ".",
        *,
        depth: int | None = None,
        keep: Callable[[str], bool] | None = None,
        report: Callable[[list[Entry]], object] | None = None,
    ) -> Listing:
        stop = threading.Event()

        def work(rules: Rules) -> Listing:
            from .walk import walk

            return walk(rules, rules.locate(path)[1], depth, keep, stop, report)

        try:
            # Shielded, so that a cancellation gets here at once and can stop the thread.
            return await asyncio.shield(self._access(workspace, path, work))
        finally:
            stop.set()

    async def without_match(
        self, workspace: Path, paths: Sequence[str], pattern: str, multiline: bool
    ) -> set[str]:
        from .ripgrep import without_match

        return await without_match(workspace, paths, pattern, multiline)

    async def secrets_in(self, workspace: Path) -> set[bytes]:
        return await off_loop(self._secrets_in, workspace)

    def _secrets_in(self, workspace: Path) -> set[bytes]:
        """Blocks."""
        if self._config.sandbox == "none":
            return set()
        from .protected import Surveyor
        from .withheld import withheld

        rules = self._rules(workspace)
        return withheld(rules, Surveyor(rules, [], self._listed).survey([rules.root], [], rules.root).secrets)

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
        from .harmless import harmless_in
        from .job import Job

        if read_only and (network or outside):
            raise ToolError("Nothing ran: a read-only command gets neither the network nor outside paths.")
        if read_only and not await self.enforces_read_only():
            raise ToolError("Nothing ran: commands cannot be kept from writing here.")
        if self.enters_itself:
            self._entered = self._entered or PerLoop(lambda: self)
            await self._entered.get()
        await self._release_finished()
        job, stays = Job(stdout, stderr), False

        def start() -> "tuple[Covering | None, Callable[[], None]]":
            covering = self._start(job, Command(workspace, argv, stdin, network, outside, read_only))
            stdout.secrets = covering.withheld if covering else self._secrets_in(workspace)
            if read_only:  # whatever changes meanwhile is someone else's work
                return covering, lambda: None
            if covering:
                job.cleanups += [covering.protected.restore, covering.seal_committed]
            return covering, harmless_in(os.path.realpath(workspace)).before_a_command()

        def finish() -> tuple[list[str], list[str], bool]:
            follow_changes()
            if not covering:
                masked = stdout.secrets and WITHHELD in stdout.text.partition("\0")[0]
                return [WITHHELD_NOTE] if masked else [], [], job.in_background()
            if read_only:
                return covering.notes(argv, stdin, [stdout, stderr]), [], False
            covering.seal_committed()
            notes = covering.notes(argv, stdin, [stdout, stderr])
            return notes, covering.protected.restore(), job.in_background()

        try:
            covering, follow_changes = await off_loop(start)
            status = await job.wait(timeout)
            notes, restored, stays = await off_loop(finish)
            if stderr:  # never on stdout, which the caller may parse
                stderr.write("".join(f"[{note}]\n" for note in notes).encode(errors="replace"))
            for path in restored:
                (stderr or stdout).write(f"{path} is protected, so the change to it was undone.\n".encode())
            return status
        except (OSError, ValueError) as error:
            raise ToolError(f"The command could not start: {error}") from error
        finally:
            if stays:
                self._background.append(job)
            else:
                await job.end()

    def _start(self, job: "Job", command: Command) -> "Covering | None":
        """Blocks. Returns what is kept from the command."""
        job.start(command.argv, command.workspace, scrubbed(os.environ, self._config.pass_env), command.stdin)
        return None

    async def _release_finished(self) -> None:
        for job in list(self._background):
            if not await off_loop(job.in_background) and job in self._background:
                self._background.remove(job)
                await job.end()
