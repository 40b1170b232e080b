"""Real servers on loopback, for development and tests. None outlives the process that started it."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar, Self

from filelock import FileLock, Timeout

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent_plugins.environment.api import for_a_command

from .supervisor import SupervisedProcess

HOST = "127.0.0.1"
START_SECONDS = 90


class Server(ABC):
    name: ClassVar[str]
    crash: ClassVar[signal.Signals]

    def __init__(self, folder: Path) -> None:
        """Raises `ConfigError` if the program is not installed."""
        self.folder = folder.absolute()
        self.program = self._find()
        self.port = 0
        self.log = self.folder / f"{self.name.lower()}.log"
        self._lock = FileLock(self.log.with_suffix(".lock"), blocking=False, thread_local=False)
        self._process: SupervisedProcess | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.status is None

    def start(self) -> Self:
        """Returns once it takes requests. The port is the last one used, if that is free."""
        if self.running:
            return self
        self.stop()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise ConfigError(f"{self.name} already runs in {self.folder}.") from None
        try:
            self.port = self.port or _port(self.log.with_suffix(".port"))
            with self.log.open("wb") as log:
                self._process = self._launch(log)
            deadline = time.monotonic() + START_SECONDS
            while not self._ready():
                if not self.running or time.monotonic() > deadline:
                    raise self._failure()
                time.sleep(0.05)
        except BaseException:
            self.stop(immediate=True)
            raise
        return self

    def stop(self, immediate: bool = False) -> None:
        """With `immediate`, it ends as in a crash."""
        if self._process:
            if immediate:
                self._process.send(self.crash)
            self._process.stop()
            self._process = None
        self._lock.release()

    def _failure(self) -> MinimalAgentError:
        tail = " ".join(self.log.read_text(errors="replace").splitlines()[-3:])
        return MinimalAgentError(f"{self.name} did not start. {self.log} ends with: {tail}")

    @abstractmethod
    def _find(self) -> Path: ...

    @abstractmethod
    def _launch(self, log: IO[bytes]) -> SupervisedProcess: ...

    @abstractmethod
    def _ready(self) -> bool: ...


class Postgres(Server):
    name = "PostgreSQL"
    crash = signal.SIGQUIT

    @property
    def url(self) -> str:
        return self.url_of("postgres")

    def url_of(self, database: str) -> str:
        password = (self.folder / "cluster" / "password").read_text()
        return f"postgresql://minimal_agent:{password}@{HOST}:{self.port}/{database}"

    def _find(self) -> Path:
        debian = Path("/usr/lib/postgresql").glob("*/bin/postgres")
        newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
        return _find_program("postgres", "the package postgresql, with apt, brew or conda", newest).resolve()

    def _launch(self, log: IO[bytes]) -> SupervisedProcess:
        cluster = self.folder / "cluster"
        cluster.mkdir(mode=0o700, exist_ok=True)
        with _unprivileged(cluster) as (path, options):
            if not (cluster / "data").exists():
                self._initialise(cluster, path, options, log)
            settings = f"listen_addresses={HOST}", "unix_socket_directories=", "max_connections=300"
            flags = [word for setting in settings for word in ("-c", setting)]
            command = [str(self.program), "-D", f"{path}/data", "-p", str(self.port), *flags]
            return SupervisedProcess(command, signal.SIGINT, output=log, env=_environment(), **options)

    def _initialise(self, cluster: Path, path: str, options: dict[str, Any], log: IO[bytes]) -> None:
        # Other users of this machine can reach loopback.
        password = cluster / "password"
        password.unlink(missing_ok=True)
        password.touch(mode=0o600, exist_ok=False)
        password.write_text(secrets.token_hex(16))
        os.chown(password, options.get("user", -1), -1, follow_symlinks=False)
        shutil.rmtree(cluster / "new", ignore_errors=True)
        flags = "--username=minimal_agent --auth=scram-sha-256 --encoding=UTF8 --locale=C".split()  # noqa: SIM905
        command = [str(self.program.with_name("initdb")), *flags, f"--pwfile={path}/password", f"{path}/new"]
        try:
            subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                check=True,
                env=_environment(),
                **options,
            )
        except subprocess.CalledProcessError:
            raise self._failure() from None
        except OSError as error:
            raise MinimalAgentError(f"{command[0]} cannot be run: {error.strerror}.") from None
        (cluster / "new").rename(cluster / "data")

    def _ready(self) -> bool:
        return _succeeds(str(self.program.with_name("pg_isready")), "-h", HOST, "-p", str(self.port))


class Temporal(Server):
    name = "Temporal"
    crash = signal.SIGKILL

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def _find(self) -> Path:
        package = "the Temporal CLI: temporal with brew, or temporalio-cli from conda-forge"
        return _find_program("temporal", package)

    def _launch(self, log: IO[bytes]) -> SupervisedProcess:
        command = [
            *(str(self.program), "server", "start-dev", "--headless", "--ip", HOST, "--port", str(self.port)),
            *("--db-filename", str(self.folder / "temporal.sqlite")),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
        ]
        return SupervisedProcess(command, signal.SIGINT, output=log, env=_environment())

    def _ready(self) -> bool:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, self.port)):
                return False
        describe = "operator", "namespace", "describe", "--namespace", "default"
        return _succeeds(str(self.program), *describe, "--address", self.address)


@contextmanager
def _unprivileged(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The folder's path for postgres, which refuses to run as root, and how to start it."""
    if os.geteuid():
        yield str(folder), {}
        return
    import pwd

    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    # That user cannot pass through root's private folders, so it is handed this one, open.
    handle = os.open(folder, os.O_RDONLY)
    try:
        path = f"/proc/self/fd/{handle}" if sys.platform == "linux" else str(folder)
        account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        yield path, account | {"pass_fds": [handle], "cwd": "/"}
    finally:
        os.close(handle)


def _port(saved: Path) -> int:
    port = int(saved.read_text() or 0) if saved.exists() else 0
    while not port or not is_free(port):
        # Below the range of outgoing connections, one of which could take it during a restart.
        port = 20_000 + secrets.randbelow(12_000)
    saved.write_text(str(port))
    return port


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _environment() -> dict[str, str]:
    """Without the user's settings for a real cluster, or folders that an agent's command could write."""
    own = {name: value for name, value in for_a_command().items() if not name.startswith("TEMPORAL_")}
    return own | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "TEMPORAL_CONFIG_FILE": os.devnull}


def _find_program(name: str, package: str, fallback: Path | None = None) -> Path:
    if found := shutil.which(name, path=_environment()["PATH"]) or fallback:
        return Path(found)
    raise ConfigError(f"The program `{name}` is not on PATH outside the workspace. Install {package}.")


def _succeeds(*command: str) -> bool:
    return not subprocess.run(command, capture_output=True, env=_environment()).returncode
