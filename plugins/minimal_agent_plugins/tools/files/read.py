"""read_file."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import frozen
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from minimal_agent import ConfigError
from minimal_agent.llm import ContentPart
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins.context.media.api import as_part, media_type, too_big
from minimal_agent_plugins.environment.api import Environment

from .content import require_file, require_text
from .lookalikes import real_path
from .notebook import Notebook
from .page import Page
from .tracking import MAX_WHOLE, ReadLog, TrackedTool, on_bytes

DEFAULT_LINES = 2000
MAX_PLOTS = 4
MAX_PLOT = 1_000_000
MAX_SKIPPED = 1024**3


class ReadFileInput(ToolInput):
    """Read a file.

    Text comes with line numbers, which are not part of the file. Images and PDFs are shown.
    """

    file_path: str
    offset: int | None = Field(default=None, ge=0, description="Lines to skip")
    limit: int | None = Field(default=None, ge=1, description="Most lines, default 2000")
    column: SkipJsonSchema[int] = Field(default=0, ge=0)
    """Characters to skip in the first line. The note on a line that was cut tells the model of it."""


@frozen
class ReadResult:
    text: str
    image: ContentPart | None = None
    plots: Sequence[ContentPart] = ()

    def __str__(self) -> str:
        return self.text


def _page(args: ReadFileInput, size: int, *, numbered: bool = True) -> Page:
    return Page(size, args.offset or 0, args.limit or DEFAULT_LINES, args.column, numbered=numbered)


def _read_notebook(args: ReadFileInput, notebook: Notebook) -> ReadResult:
    text, images = notebook.render()
    data = text.encode(errors="backslashreplace")
    page = _page(args, len(data), numbered=False)
    page.feed(data)
    shown = page.render() if data else "[The notebook has no cells.]"
    on_page = [line for line in images if line in page.lines]
    plots: list[ContentPart] = []
    for line in on_page[:MAX_PLOTS]:
        with suppress(ValueError, ConfigError):  # a damaged image is only named
            image = b64decode(images[line])
            if len(image) <= MAX_PLOT:
                plots.append(as_part(image, "plot"))
    if on_page:
        rest = f" For the next, use offset={on_page[MAX_PLOTS]}." if len(on_page) > MAX_PLOTS else ""
        shown += f"\n[Images that follow: {len(plots)} of {len(on_page)}.{rest}]"
    return ReadResult(shown, plots=plots)


async def read(
    args: ReadFileInput, ctx: ToolContext, workspace: Path, environment: Environment, reads: ReadLog | None
) -> ReadResult:
    """What is read whole is noted in `reads`."""
    entry = await environment.stat(workspace, args.file_path)
    require_file(entry)
    piece = await environment.read(workspace, entry.path, size=MAX_WHOLE + 1)
    whole = piece if len(piece) <= MAX_WHOLE else None
    if kind := media_type(piece):
        if problem := await too_big(entry.path, entry.size, ctx.session.questions, ctx.tool_call_id):
            raise ToolError(problem)
        part = await off_loop(as_part, piece, entry.path)
        what = "an image" if kind.startswith("image") else "a document"
        return ReadResult(f"{entry.path} is {what} ({kind}, {len(piece):,} bytes). It follows.", part)
    require_text(entry.path, piece)
    if whole and (notebook := await on_bytes(partial(Notebook.parse, entry.path), whole)):
        if reads:
            await reads.saw(workspace, entry.path, whole)
        return await off_loop(_read_notebook, args, notebook)
    page, position = _page(args, entry.size), 0
    while piece:
        await on_bytes(page.feed, piece)
        position += len(piece)
        if page.full or whole is not None:
            break
        if position > MAX_SKIPPED:
            raise ToolError(f"That line is over 1 GiB into {entry.path}. Use a command such as tail.")
        piece = await environment.read(workspace, entry.path, start=position, size=MAX_WHOLE // 4)
    if reads and whole is not None:
        await reads.saw(workspace, entry.path, whole)
    return ReadResult(page.render())


class ReadFile(TrackedTool[ReadFileInput, ReadResult]):
    """`read_file`: reads a text file in pages, a notebook by cell, or an image or a PDF."""

    name = "read_file"
    input_schema = ReadFileInput
    is_read_only = limits_output = True

    def accesses(self, args: ReadFileInput, ctx: ToolContext) -> list[Access]:
        return [Access("read", args.file_path, self.workspace(ctx))]

    async def validate(self, args: ReadFileInput, ctx: ToolContext, *, environment: Environment) -> None:
        # Here, so that the guards rule on the real name.
        args.file_path = await real_path(environment, self.workspace(ctx), args.file_path)

    async def invoke(
        self,
        args: ReadFileInput,
        ctx: ToolContext,
        *,
        environment: Environment,
        reads: ReadLog,
    ) -> ReadResult:
        return await read(args, ctx, self.workspace(ctx), environment, reads)

    def render_parts_for_assistant(self, out: ReadResult) -> list[ContentPart]:
        return [out.image] if out.image else list(out.plots)
