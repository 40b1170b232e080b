"""A whole fleet on one machine, for `minimal-agent fleet dev`."""

import os
import shlex
import signal
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec

from minimal_agent import ConfigError, MinimalAgentError, MissingExtraError
from minimal_agent.cli import echo
from minimal_agent.config import Config, user_dir

from .config import FleetConfig
from .dev import Postgres, Temporal, is_free
from .supervisor import SupervisedProcess

_EXTRAS = {"psycopg": "fleet", "temporalio": "fleet", "fastapi": "server"}


def run_fleet(workers: int, port: int) -> None:
    for module, extra in _EXTRAS.items():
        if not find_spec(module):
            raise MissingExtraError("A development fleet", extra)
    if Config.load().table("fleet", FleetConfig).temporal_api_key:
        raise ConfigError(
            "fleet.temporal_api_key is set, and is not for a development server. Unset it first."
        )
    folder = user_dir() / "fleet"
    postgres, temporal = Postgres(folder), Temporal(folder)
    if not is_free(port):
        raise ConfigError(f"Port {port} is in use. Choose another with --port.")
    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as running:
        running.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit()))
        running.enter_context(postgres)
        running.enter_context(temporal)
        # The last two, in case the settings describe a real fleet.
        settings = {
            "postgres": postgres.url,
            "temporal": temporal.address,
            "namespace": "default",
            "temporal_tls": "false",
        }
        variables = {f"MINIMAL_AGENT_FLEET__{key.upper()}": value for key, value in settings.items()}
        joining = folder / "env"
        joining.touch(mode=0o600)
        joining.write_text(
            "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        )
        echo(
            f"PostgreSQL is on port {postgres.port} and Temporal on {temporal.port}. Their data "
            f"is in {folder}."
        )
        echo(f"For other commands to use them, run: . {shlex.quote(str(joining))}")
        commands = {f"Worker {n + 1}": ["worker"] for n in range(workers)}
        commands["The server"] = ["serve", "--port", str(port)]
        programs: dict[str, SupervisedProcess] = {}
        running.callback(_stop, programs)
        for name, arguments in commands.items():
            command = [sys.executable, "-P", "-m", "minimal_agent", *arguments]
            programs[name] = SupervisedProcess(command, signal.SIGTERM, env={**os.environ, **variables})
        echo(f"Starting {workers} worker(s) and the server. Ctrl-C stops everything.")
        _watch(programs, [postgres, temporal])


def _watch(programs: dict[str, SupervisedProcess], servers: list[Postgres | Temporal]) -> None:
    """A worker may end, so that one can be killed to see the others take over."""
    watched = dict(programs)
    while True:
        time.sleep(0.2)
        for server in servers:
            if not server.running:
                raise MinimalAgentError(f"{server.name} has stopped. See {server.log}.")
        for name, program in list(watched.items()):
            if program.status is not None:
                del watched[name]
                if len(watched) < 2 or name == "The server":
                    raise MinimalAgentError(f"{name} has stopped, so the fleet stops too.")
                echo(f"{name} has stopped.", err=True, fg="yellow")


def _stop(programs: dict[str, SupervisedProcess]) -> None:
    for program in programs.values():
        program.send(signal.SIGTERM)
    try:
        for program in programs.values():
            program.wait()
    except KeyboardInterrupt:  # a second Ctrl-C does not wait for the turns
        for program in programs.values():
            program.send(signal.SIGKILL)
        raise
