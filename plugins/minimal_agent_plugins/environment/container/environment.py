"""The host's files, with commands in a container that has the workspace mounted."""

import os
import re
import sys
import threading
import time
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Self

from minimal_agent import SessionView
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from ..api import EnvironmentConfig, PathPolicy, ReadableFolders
from ..host import Command, HostEnvironment
from ..variables import for_the_host, is_ordinary, scrubbed
from . import scripts
from .config import ContainerConfig

if TYPE_CHECKING:
    from ..covers import Covering, Covers
    from ..job import Job
    from .engine import Container, Engine
    from .mounts import Mount

_FOR_THE_ENGINE = ["DOCKER_*", "CONTAINER_*", "CONTAINERS_*", "DBUS_SESSION_BUS_ADDRESS"]
# Any other of the user's flags might add a volume, a network or a right.
_HARMLESS_FLAG = re.compile(r"--(memory|memory-swap|cpus|pids-limit|shm-size|ulimit|platform|runtime)=.*")


class ContainerEnvironment(HostEnvironment):
    """A container's mounts and network are fixed, so a command that needs others gets another container."""

    enters_itself = False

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
        self._covers: Covers | None = None
        self._containers: dict[tuple[object, ...], Container] = {}
        self._choosing = threading.Lock()

    async def sandboxed(self) -> bool:
        return True

    async def enforces_read_only(self) -> bool:
        return all(map(_HARMLESS_FLAG.fullmatch, self._settings.run_flags))

    @property
    def no_commands(self) -> str | None:
        return self._missing

    async def __aenter__(self) -> Self:
        from .engine import Engine

        try:
            self._engine = await off_loop(Engine, self._settings, self._session.workspace_root)
        except ToolError as error:
            self._missing = str(error)
        return await super().__aenter__()

    async def __aexit__(self, *_: object) -> None:
        await super().__aexit__()
        await off_loop(self._close)

    def _close(self) -> None:
        with self._choosing:
            while self._containers:
                _, container = self._containers.popitem()
                had_jobs = not container.is_idle()
                container.stop()
                if had_jobs:  # otherwise a change since the last command is the user's
                    container.restore()
            if self._covers:
                self._covers.close()
                self._covers = None

    def _start(self, job: "Job", command: Command) -> "Covering":
        if self._engine is None:
            raise ToolError(self._missing or "The session is closed.")
        mark = os.urandom(8).hex()
        if command.read_only:
            container, covering = self._read_only_container(self._engine, job, command)
        else:
            with self._choosing:
                container, covering = self._container(self._engine, command)
                container.restore = covering.protected.restore
                container.commands.add(mark)

            def release() -> None:
                container.commands.discard(mark)
                if job.status is None:  # ending the client does not end the command
                    container.kill(mark)

            job.cleanups.append(release)
        # By name alone, since other users can read a command line.
        flags = [f"--env={name}" for name in self._names_for_inside()]
        flags += [f"--env={name}={value}" for name, value in covering.variables.items()]
        client = [self._engine.program, "exec", "--interactive", *flags, f"--env={scripts.MARK}={mark}"]
        inside = ["/bin/sh", "-c", scripts.COMMAND, "sh", "merge" if job.merges_streams else ""]
        argv = [*client, container.name, *inside, *command.argv]
        # The client runs on the host.
        variables = scrubbed(os.environ, [*self._config.pass_env, *_FOR_THE_ENGINE])
        job.start(argv, command.workspace, for_the_host(variables, command.workspace), command.stdin)
        return covering

    def _names_for_inside(self) -> list[str]:
        """The host's ordinary variables describe the host, so the image keeps its own."""
        portable = ("GIT_", "PYTHONUNBUFFERED", "TZ", "CI", "NO_COLOR", "FORCE_COLOR", "CLICOLOR")
        return [
            name
            for name in scrubbed(os.environ, self._config.pass_env)
            if not is_ordinary(name)
            or name.startswith(portable)
            or any(fnmatchcase(name, pattern) for pattern in self._config.pass_env)
        ]

    def _container(self, engine: "Engine", command: Command) -> "tuple[Container, Covering]":
        from .mounts import mounts, new_covers

        rules = self._rules(command.workspace)
        self._covers = self._covers or new_covers()
        variables = scrubbed(os.environ, self._config.pass_env)
        wanted, covering = mounts(rules, self._readable.folders, command.outside, self._covers, variables)
        key = (rules.root, command.network, *wanted)
        if key in self._containers and not self._containers[key].speaks(0):
            return self._containers[key], covering
        for old, container in list(self._containers.items()):
            if container.speaks(0) or (not container.commands and container.is_idle()):
                self._containers.pop(old).stop()
        network = "host" if command.network else "none"
        container = _started(engine, rules.root, wanted, [f"--network={network}"])
        self._containers[key] = container
        return container, covering

    def _read_only_container(
        self, engine: "Engine", job: "Job", command: Command
    ) -> "tuple[Container, Covering]":
        """One for this command alone, which ends with it."""
        from ..protected import Surveyor
        from ..throwaway import LEFT_RUNNING, VARIABLES, Throwaway
        from .mounts import mounts, new_covers

        rules = self._rules(command.workspace)
        variables = scrubbed(os.environ, self._config.pass_env)
        with self._choosing:
            covers = self._covers = self._covers or new_covers()
        throwaway = Throwaway(covers.temp, Surveyor(rules, [], covers.listed).channels(covers.temp))
        job.cleanups.append(throwaway.close)
        wanted, covering = mounts(rules, self._readable.folders, (), covers, variables, throwaway)
        container = _started(engine, rules.root, wanted, ["--network=none", "--read-only"])
        job.cleanups.insert(0, container.stop)

        def last_notes() -> list[str]:
            if job.status is None or container.is_idle():
                return []
            time.sleep(0.2)  # our own script's timer may still run
            return [] if container.is_idle() else [LEFT_RUNNING]

        covering.last_notes = last_notes
        covering.variables |= VARIABLES
        return container, covering


def _started(engine: "Engine", root: str, wanted: "list[Mount]", flags: list[str]) -> "Container":
    flags = [*flags, f"--workdir={root}", "--env=HOME=/tmp/home"]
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
    return container
