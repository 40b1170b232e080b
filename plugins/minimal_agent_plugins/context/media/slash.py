"""`/image`. Whoever sends it may be far away, so it reads only what `read_file` may."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, SlashReply, markdown_code

from .readable import check_readable

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _image(live: "LiveSession", rest: str) -> SlashReply:
    from minimal_agent.plugins import off_loop
    from minimal_agent.tools import ToolError
    from minimal_agent_plugins.environment.api import Environment

    from .parts import as_part, too_big, typed_path

    path, workspace = typed_path(rest), live.session.view.workspace_root
    environment = await live.session.provide(Environment)  # type: ignore[type-abstract]
    if not (environment and workspace):
        raise ConfigError("This agent has no workspace to read from.")
    try:
        await check_readable(live, path)
        entry = await environment.stat(workspace, path)
        if entry.kind != "file":
            raise ConfigError(f"{path} is not a file.")
        if problem := await too_big(path, entry.size, live.session.questions):
            raise ConfigError(problem)
        data = await environment.read(workspace, entry.path, size=entry.size)
    except ToolError as error:
        raise ConfigError(str(error)) from None
    part = await off_loop(as_part, data, path)
    return SlashReply(f"{markdown_code(path)} goes with your next message.", attach=part)


IMAGE = SlashCommand(
    "image", "Attach an image or a PDF to your next message.", _image, "PATH", for_owners=True
)
