"""What the file tools tell front ends and other plugins."""

from attrs import define

from minimal_agent.bus import Event


@define
class FileEdited(Event):
    """A file tool has written a file. It comes before the call's result, whether or not anyone was asked."""

    type = "file.edited"
    recorded = False
    tool_call_id: str | None
    path: str
    """Relative to the workspace."""
    diff: str
    """Unified hunks with no file header, as an approval shows them."""
    created: bool
