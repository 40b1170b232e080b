"""What a session's shell remembers between commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from minimal_agent.session import State
from minimal_agent_plugins.environment.api import looks_secret

from .script import Shell


class ShellState(State):
    """The folder and the exports are journaled.

    Exports that look secret, plain variables and functions are kept only in memory, because they can
    hold what no message ever showed.
    """

    name = "shell.state"

    def reset(self) -> None:
        self._journaled: Mapping[str, Any] = {}
        self._shells: dict[str, Shell] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self._journaled = data
        self._shells[data["workspace"]] = Shell(data["cwd"], data["exported"])

    def get(self, workspace: Path) -> Shell:
        return self._shells.get(str(workspace), Shell())

    def set(self, workspace: Path, shell: Shell) -> None:
        if shell == self.get(workspace):
            return
        exported = {
            name: value for name, value in shell.exported.items() if not looks_secret(name, value or "")
        }
        data = {"workspace": str(workspace), "cwd": shell.cwd, "exported": exported}
        if data != self._journaled:
            self.record(**data)
        self._shells[str(workspace)] = shell
