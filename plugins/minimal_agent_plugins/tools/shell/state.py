"""What a session remembers of its shell and its jobs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from minimal_agent.session import State
from minimal_agent_plugins._shared.secret_names import looks_secret
from minimal_agent_plugins.environment.api import is_ordinary

from .script import Shell


class ShellState(State):
    """The folder and the exports are journaled, and the rest is kept in memory.

    A variable can hold a secret that no message showed, as after `set -a; . .env`. So an export is
    stored only if a command spelled its value out, or it is an ordinary one such as PATH.
    """

    name = "shell.state"

    def reset(self) -> None:
        self._stored: dict[str, Shell] = {}
        self._live: dict[str, Shell] = {}
        self.left_processes = False
        """Whether a command may have left something running with `&`."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self._live[data["workspace"]] = self._stored[data["workspace"]] = Shell(data["cwd"], data["exported"])

    def get(self, workspace: Path) -> Shell:
        return self._live.get(str(workspace), Shell())

    def set(self, workspace: Path, shell: Shell, command: str = "") -> None:
        stored = self._stored.get(str(workspace), Shell())

        def storable(name: str, value: str) -> bool:
            known = value in command or is_ordinary(name) or stored.exported.get(name) == value
            return known and not looks_secret(name, value)

        exported = {
            name: value for name, value in shell.exported.items() if not value or storable(name, value)
        }
        if Shell(shell.cwd, exported) != stored:
            self.record(workspace=str(workspace), cwd=shell.cwd, exported=exported)
        self._live[str(workspace)] = shell


@frozen
class JobRecord:
    """A background job, or a command whose output was too long to show."""

    command: str
    network: bool = False
    ending: str | None = None
    """How it ended. None while it runs, and if the session's end cut it short."""
    blob: str | None = None
    """Its output, if that was stored."""


class JobRecords(State):
    """A rewind stops no process, so it forgets no job."""

    name = "shell.job"
    rewinds = False

    def __init__(self) -> None:
        self.running: set[int] = set()
        """In this process."""

    def reset(self) -> None:
        self.jobs: dict[int, JobRecord] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        fields = dict(data)
        id = fields.pop("id")
        self.jobs[id] = evolve(self.jobs[id], **fields) if id in self.jobs else JobRecord(**fields)

    def status(self, id: int) -> str:
        if id in self.running:
            return "running"
        return self.jobs[id].ending or "ended when the session was closed"
