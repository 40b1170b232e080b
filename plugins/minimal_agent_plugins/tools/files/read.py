"""read_file."""

from attrs import frozen
from pydantic import Field

from minimal_agent.llm import ContentPart
from minimal_agent.plugins import off_loop
from minimal_agent.session import Questions
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins.context.media.api import as_part, media_type, too_big
from minimal_agent_plugins.environment.api import Environment

from .content import as_text, require_file, require_text
from .tracking import MAX_WHOLE, ReadLog, TrackedTool

DEFAULT_LINES = 2000
MAX_PAGE = 256 * 1024
MAX_SKIPPED = 1024**3


class ReadFileInput(ToolInput):
    """Read a file.

    Text comes with line numbers, which are not part of the file. Images and PDFs are shown.
    """

    file_path: str
    offset: int | None = Field(None, ge=0, description="Lines to skip")
    limit: int | None = Field(None, ge=1, description="Most lines, default 2000")


@frozen
class ReadResult:
    text: str
    image: ContentPart | None = None

    def __str__(self) -> str:
        return self.text


class _Page:
    """Takes a file piece by piece, and keeps only the bytes from the first line wanted."""

    def __init__(self, offset: int, limit: int) -> None:
        self._offset, self._limit = offset, limit
        self._skipped = 0
        self._unfinished_line = False
        self._data = b""

    @property
    def full(self) -> bool:
        return len(self._data) > MAX_PAGE

    def feed(self, piece: bytes) -> None:
        if wanted := self._offset - self._skipped:
            count = piece.count(b"\n")
            self._skipped += min(count, wanted)
            if count < wanted:
                self._unfinished_line = not piece.endswith(b"\n") if piece else self._unfinished_line
                return
            self._unfinished_line = False
            piece = piece.replace(b"\n", b" ", wanted - 1).partition(b"\n")[2]
        self._data += piece[: MAX_PAGE + 1]

    def render(self, size: int) -> str:
        text = as_text(self._data[:MAX_PAGE])
        if not text:
            total = self._skipped + self._unfinished_line
            return f"[The file has only {total} lines.]" if total else "[The file is empty.]"
        *lines, last = text.split("\n")
        cut = self.full and not lines
        if cut or (last and not self.full):
            lines.append(last)
        shown: list[str] = []
        room = MAX_PAGE
        for number, line in enumerate(lines[: self._limit], self._offset + 1):
            numbered = f"{number}\t{line}"
            room -= len(numbered) + 1
            if room < 0 and shown:
                break
            shown.append(numbered[:MAX_PAGE])
            cut |= room < -1
        end = self._offset + len(shown)
        more = self.full or len(shown) < len(lines)
        if cut:
            shown.append(f"[Line {end} is cut at {MAX_PAGE // 1024} KiB.]")
        if more:
            shown.append(f"[The file goes on ({size:,} bytes in all). Continue with offset={end}.]")
        return "\n".join(shown)


class ReadFile(TrackedTool[ReadFileInput, ReadResult]):
    """`read_file`: reads a text file in pages, or an image or a PDF."""

    name = "read_file"
    input_schema = ReadFileInput
    is_read_only = limits_output = True

    def accesses(self, args: ReadFileInput, ctx: ToolContext) -> list[Access]:
        return [Access("read", args.file_path, self.workspace(ctx))]

    async def invoke(
        self,
        args: ReadFileInput,
        ctx: ToolContext,
        *,
        environment: Environment,
        reads: ReadLog,
        questions: Questions,
    ) -> ReadResult:
        workspace = self.workspace(ctx)
        entry = await environment.stat(workspace, args.file_path)
        require_file(entry)
        piece = await environment.read(workspace, entry.path, size=MAX_WHOLE + 1)
        whole = piece if len(piece) <= MAX_WHOLE else None
        if kind := media_type(piece):
            if problem := await too_big(entry.path, entry.size, questions, ctx.tool_call_id):
                raise ToolError(problem)
            part = await off_loop(as_part, piece, entry.path)
            what = "an image" if kind.startswith("image") else "a document"
            return ReadResult(f"{entry.path} is {what} ({kind}, {len(piece):,} bytes). It follows.", part)
        require_text(entry.path, piece)
        page, position = _Page(args.offset or 0, args.limit or DEFAULT_LINES), 0
        while piece:
            await off_loop(page.feed, piece)
            position += len(piece)
            if page.full or whole is not None:
                break
            if position > MAX_SKIPPED:
                raise ToolError(f"That line is over 1 GiB into {entry.path}. Use a command such as tail.")
            piece = await environment.read(workspace, entry.path, start=position, size=MAX_WHOLE // 4)
        if whole is not None:
            await reads.saw(workspace, entry.path, whole)
        return ReadResult(await off_loop(page.render, entry.size))

    def render_parts_for_assistant(self, out: ReadResult) -> list[ContentPart]:
        return [out.image] if out.image else []
