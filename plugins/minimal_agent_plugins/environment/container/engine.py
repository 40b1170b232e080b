"""The podman or docker program, and its containers. Everything here blocks."""

import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import for_the_host

from . import scripts
from .config import ContainerConfig

START_SECONDS = 60
CALL_SECONDS = 20

_CONFINED = (
    "--rm",
    "--interactive",
    "--pull=never",
    "--stop-timeout=0",
    "--log-driver=none",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    # The other way past SELinux would relabel the user's files.
    "--security-opt=label=disable",
    "--label=minimal_agent",
    "--entrypoint=/bin/sh",
)
# Both engines would copy in the user's proxies, whose addresses can hold passwords.
_PROXIES = [f"{kind}_proxy" for kind in ("http", "https", "ftp", "all")]


class Engine:
    def __init__(self, config: ContainerConfig, workspace: Path | None) -> None:
        self._config = config
        self._variables = for_the_host(os.environ, workspace)
        search_path = self._variables.get("PATH", "")
        names = [str(Path(config.engine).expanduser())] if config.engine else ["podman", "docker"]
        found = next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)
        if not found:
            raise ToolError(
                f"container.image is set, but {' or '.join(names)} was not found. "
                "Install it, or set container.engine."
            )
        self.program = str(Path(found).absolute())
        self.name = Path(found).name

    def call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        argv = [self.program, *arguments]
        try:
            return subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                env=self._variables,
                cwd="/",
                timeout=CALL_SECONDS,
                start_new_session=True,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return subprocess.CompletedProcess(argv, 125, "", str(error))

    @cached_property
    def _as_user(self) -> list[str]:
        """The flags by which new files belong to the user."""
        user = f"--user={os.getuid()}:{os.getgid()}"
        if "podman" in self.name:
            return [user, "--env-host=false", *(["--userns=keep-id"] if os.getuid() else [])]
        rootless = "rootless" in self.call("info", "--format={{.SecurityOptions}}").stdout
        return ["--user=0:0" if rootless else user]

    def start(self, flags: Sequence[str]) -> "Container":
        name, image = f"minimal-agent-{os.urandom(8).hex()}", str(self._config.image)
        blank = [f"--env={each}=" for proxy in _PROXIES for each in (proxy, proxy.upper())]
        arguments = [*_CONFINED, *self._as_user, *blank, *flags, *self._config.run_flags, image]
        with tempfile.TemporaryFile() as errors:
            keeper = subprocess.Popen(
                ["/bin/sh", "-c", scripts.KEEPER, "sh", self.program, name, *arguments, "-c", scripts.INIT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=self._variables,
                cwd="/",
                start_new_session=True,
            )
            container = Container(self, name, keeper)
            if container.speaks(START_SECONDS) and keeper.stdout and keeper.stdout.readline() == b"ready\n":
                return container
            container.stop()
            errors.seek(0)
            cause = errors.read(2000).decode(errors="replace").strip() or "It did not answer."
        raise ToolError(
            f"{self.name} could not start a container of {image}, so nothing ran. {cause}\n"
            f"Images are never pulled unasked. If it is missing, the user can run: {self.name} pull {image}"
        )


class Container:
    def __init__(self, engine: Engine, name: str, keeper: subprocess.Popen[bytes]) -> None:
        self.name = name
        self.commands: set[str] = set()
        """The marks of those that are running in it."""
        self.restore: Callable[[], list[str]] = list
        """Undoes changes to the protected paths that no mount can hold."""
        self._engine = engine
        self._keeper = keeper

    def speaks(self, seconds: float) -> bool:
        """Whether it has output to read, or has ended. Once it is ready, it says nothing more."""
        output = self._keeper.stdout
        if output is None or output.closed:
            return True
        poll = select.poll()
        poll.register(output, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def has(self, inodes: Mapping[str, int]) -> bool:
        """Whether each path is the file or folder that was meant."""
        found = self._engine.call("exec", self.name, "stat", "-c", "%i", *inodes)
        return found.stdout.split() == [str(inode) for inode in inodes.values()]

    def is_idle(self) -> bool:
        return self._succeeds(scripts.IS_IDLE)

    def kill(self, mark: str) -> None:
        """End one command, or failing that the whole container."""
        if not self._succeeds(scripts.KILL, mark):
            self.stop()

    def stop(self) -> None:
        for pipe in filter(None, (self._keeper.stdin, self._keeper.stdout)):
            pipe.close()
        with suppress(subprocess.TimeoutExpired):  # the keeper goes on without us
            self._keeper.wait(CALL_SECONDS)

    def _succeeds(self, script: str, *arguments: str) -> bool:
        return not self._engine.call("exec", self.name, "/bin/sh", "-c", script, "sh", *arguments).returncode
