"""The host's files, with commands in a container that has the workspace mounted."""

import asyncio
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Self

from minimal_agent import SessionView
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from ..api import Capture, EnvironmentConfig, PathPolicy, ReadableFolders
from ..host import HostEnvironment
from ..rules import Rules
from ..variables import for_the_host, is_ordinary, scrubbed
from . import scripts
from .config import ContainerConfig

if TYPE_CHECKING:
    from ..covers import Covering
    from .engine import Container, Engine
    from .mounts import Scratch

_FOR_THE_ENGINE = ["DOCKER_*", "CONTAINER_*", "CONTAINERS_*", "DBUS_SESSION_BUS_ADDRESS"]


class ContainerEnvironment(HostEnvironment):
    """A container's mounts and network are fixed, so a command that needs others gets another container."""

    def __init__(
        self,
        session: SessionView,
        readable: ReadableFolders,
        config: EnvironmentConfig,
        container: ContainerConfig,
        policy: PathPolicy | None = None,
    ) -> None:
        super().__init__(session, readable, config, policy)
        self._settings = container
        self._engine: Engine | None = None
        self._missing: str | None = None
        self._scratch: Scratch | None = None
        self._containers: dict[tuple[object, ...], Container] = {}
        self._choosing = asyncio.Lock()

    async def sandboxed(self) -> bool:
        return True

    @property
    def no_commands(self) -> str | None:
        return self._missing

    async def __aenter__(self) -> Self:
        from .engine import Engine

        self._choosing = asyncio.Lock()
        try:
            self._engine = await off_loop(Engine, self._settings, self._session.workspace_root)
        except ToolError as error:
            self._missing = str(error)
        return await super().__aenter__()

    async def __aexit__(self, *_: object) -> None:
        await super().__aexit__()
        async with self._choosing:
            await off_loop(self._close)

    def _close(self) -> None:
        while self._containers:
            _, container = self._containers.popitem()
            had_jobs = not container.is_idle()
            container.stop()
            if had_jobs:  # otherwise a change since the last command is the user's
                container.restore()
        if self._scratch:
            self._scratch.remove()
            self._scratch = None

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
    ) -> int | None:
        if (engine := self._engine) is None:
            raise ToolError(self._missing or "The session is closed.")
        async with self._choosing:
            container, covering = await self._access(
                workspace, ".", lambda rules: self._container(engine, rules, network, outside)
            )
            container.commands += 1
            restore = container.restore
        stdout.secrets = covering.withheld
        mark, status = os.urandom(8).hex(), None
        # By name alone, since other users can read a command line.
        variables = [f"--env={name}" for name in self._names_for_inside()]
        variables += [f"--env={name}={value}" for name, value in covering.variables.items()]
        client = [engine.program, "exec", "--interactive"]
        inside = ["/bin/sh", "-c", scripts.COMMAND, "sh", "" if stderr else "merge", *argv]
        try:
            status = await super().run(
                workspace,
                [*client, *variables, f"--env={scripts.MARK}={mark}", container.name, *inside],
                timeout=timeout,
                stdout=stdout,
                stderr=stderr,
                stdin=stdin,
            )
            self._write_notes(await off_loop(covering.notes, argv, stdin, [stdout, stderr]), stderr)
            return status
        finally:
            container.commands -= 1

            def finish() -> list[str]:
                if status is None:
                    container.kill(mark)
                covering.after_the_command()
                return restore()

            self._report_restored(await off_loop(finish), stderr or stdout)

    def _variables(self, workspace: Path) -> dict[str, str]:
        """The engine's client runs on the host."""
        return for_the_host(scrubbed(os.environ, [*self._config.pass_env, *_FOR_THE_ENGINE]), workspace)

    def _names_for_inside(self) -> list[str]:
        """The host's ordinary variables describe the host, so the image keeps its own."""
        portable = ("GIT_", "PYTHONUNBUFFERED", "TZ", "CI")
        return [
            name
            for name in scrubbed(os.environ, self._config.pass_env)
            if not is_ordinary(name)
            or name.startswith(portable)
            or any(fnmatchcase(name, pattern) for pattern in self._config.pass_env)
        ]

    def _container(
        self, engine: "Engine", rules: Rules, network: bool, outside: Sequence[str]
    ) -> "tuple[Container, Covering]":
        from .mounts import Scratch, mounts

        self._scratch = self._scratch or Scratch()
        variables = scrubbed(os.environ, self._config.pass_env)
        wanted, covering = mounts(rules, self._readable.folders, outside, self._scratch, variables)
        protected = covering.protected
        key = (rules.root, network, *wanted)
        if key in self._containers and not self._containers[key].speaks(0):
            self._containers[key].restore = protected.restore
            return self._containers[key], covering
        for old, container in list(self._containers.items()):
            if container.speaks(0) or (not container.commands and container.is_idle()):
                self._containers.pop(old).stop()
        flags = [
            f"--network={'host' if network else 'none'}",
            f"--workdir={rules.root}",
            "--env=HOME=/tmp/home",
        ]
        container = engine.start([*flags, *(mount.flag for mount in wanted)])
        # The engine follows links, and a background job may have swapped one in. A virtual machine
        # numbers files in its own way, so only Linux can tell.
        meant = {mount.target: mount.inode for mount in wanted if mount.source == mount.target}
        if sys.platform == "linux" and not container.has(meant):
            container.stop()
            raise ToolError(
                "Nothing ran: the container did not get the folders that were meant. Try again. "
                "If it stays so, the engine is on another machine or in a virtual one."
            )
        self._containers[key], container.restore = container, protected.restore
        return container, covering
