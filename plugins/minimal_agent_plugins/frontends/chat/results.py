"""A tool's result as the person reads it: whole, or in a few lines."""

import re

from minimal_agent_plugins._shared.event_text import output_lines
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.tools.failures import FAILURES

FIRST_LINES = 3
LAST_LINES = 5
FAILURE_LINES = 6
_STOPPED = re.compile(
    r"tool error: outcome unknown: (.+) while this call ran\. Check its effects before repeating it\."
    r"(?:\nOutput until then:)?"
)
_NOT_RUN = re.compile(r"tool error: not run: (.+) before this call started\..*")


class Result:
    def __init__(self, tool: str, text: str) -> None:
        text = readable(text).strip()
        self.failed = text.startswith(FAILURES)
        self.heading = ""
        """Why the call did not end, in place of what the model is told of that."""
        if found := _STOPPED.match(text):
            self.heading = f"Stopped part-way: {found[1]}."
        elif found := _NOT_RUN.match(text):
            self.heading = f"Not run: {found[1]}."
        if found:
            text = text[found.end() :].lstrip("\n")
        self.is_error = self.failed and not self.heading
        self._is_command = tool == "run_shell" and not self.is_error
        self.lines = output_lines(text) if self._is_command else text.splitlines()

    def brief(self) -> list[str]:
        """Of a command its end, which matters most. Of any other result its start."""
        most = LAST_LINES if self._is_command else FAILURE_LINES if self.is_error else FIRST_LINES
        hidden = len(self.lines) - most
        if hidden <= 1:
            lines = self.lines
        elif self._is_command:
            lines = [f"… {hidden:,} earlier lines (Ctrl-O shows all)", *self.lines[-most:]]
        else:
            lines = [*self.lines[:most], f"… {hidden:,} more lines (Ctrl-O shows all)"]
        return [line if len(line) <= 400 else f"{line[:400]}…" for line in lines]
