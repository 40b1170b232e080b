"""What the file tools tell front ends and other plugins."""

from attrs import define

from minimal_agent.bus import Event
from minimal_agent.llm import ContentPart
from minimal_agent.tools import ToolContext, ToolError
from minimal_agent_plugins.environment.api import Environment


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


async def read_for_person(ctx: ToolContext, path: str, seen: bool) -> tuple[str, list[ContentPart]]:
    """The text and media that `read_file` gives, for a file that the person attaches.

    With `seen`, it counts as read by the model. Raises `ToolError` for a path that is off limits.
    """
    from .read import ReadFile, ReadFileInput, read
    from .tracking import ReadLog

    environment = await ctx.session.provide(Environment)  # type: ignore[type-abstract]
    if environment is None:
        raise ToolError("This session has no access to files.")
    tool, reads = ReadFile(), ctx.session.state(ReadLog) if seen else None
    result = await read(ReadFileInput(file_path=path), ctx, tool.workspace(ctx), environment, reads)
    return result.text, tool.render_parts_for_assistant(result)
