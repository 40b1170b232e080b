"""What a script needs to go on after a restart."""

from collections.abc import Mapping
from typing import Any

from attrs import Factory, define

from minimal_agent.session import State


@define
class ScriptRecord:
    began: str
    """The time that its clock shows."""
    seed: int
    calls: dict[str, dict[str, Any]] = Factory(dict)
    """By id: `tool` and `arguments`, then `started` and `repeatable`, then `status`, `text` and the rest."""
    is_foreign: bool = False


class Journal(State):
    """The session's scripts, and their calls."""

    name = "code_mode.script"

    def reset(self) -> None:
        self.scripts: dict[str, ScriptRecord] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if "began" in data:
            self.scripts[data["script"]] = ScriptRecord(data["began"], data["seed"])
        else:
            # If the script's first record was damaged, it cannot go on.
            script = self.scripts.setdefault(data["script"], ScriptRecord("", 0, is_foreign=True))
            script.calls.setdefault(data["id"], {}).update(data)

    def moved(self) -> None:
        for script in self.scripts.values():
            script.is_foreign = True
