"""What front ends hear of a command while it runs."""

from attrs import define

from minimal_agent.bus import Event


@define
class CommandOutput(Event):
    """A running command's last lines, which replace those of the event before."""

    type = "shell.output"
    recorded = False
    tool_call_id: str | None
    text: str
    """Secrets are withheld, but control characters are left in."""
