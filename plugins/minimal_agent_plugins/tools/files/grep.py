"""grep."""

from collections.abc import Callable, Iterator, Sequence

from pydantic import Field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins.environment.api import Entry, Environment, Listing, WorkspaceTool

from .content import require_file, require_text
from .lookalikes import real_path
from .matching import Mode, Search
from .patterns import expression, path_matcher
from .report import report
from .tracking import MAX_WHOLE, ReadLog

_BATCH_FILES = 256
_BATCH_BYTES = 4 * 1024 * 1024
# Names of a type, then its extensions. Any other type is taken as an extension.
_TYPES = {
    "py python": "py pyi",
    "js javascript": "js jsx mjs cjs vue",
    "ts typescript": "ts tsx mts cts",
    "rust": "rs",
    "ruby": "rb",
    "c": "c h",
    "cpp c++": "cpp cc cxx hpp hh hxx h",
    "csharp": "cs",
    "kotlin": "kt kts",
    "golang": "go",
    "sh shell bash": "sh bash zsh",
    "md markdown": "md markdown mdx",
    "yaml yml": "yaml yml",
    "html": "html htm",
    "css": "css scss",
    "text": "txt",
}


class GrepInput(ToolInput):
    """Search inside files.

    Skips binary files and what git ignores.
    """

    pattern: str = Field(description="Regular expression")
    path: str | None = Field(None, description="File or folder")
    glob: str | None = Field(None, description="Such as *.py")
    type: str | None = Field(None, description="Such as py or rust")
    output_mode: Mode = "files_with_matches"
    case_sensitive: bool = False
    context_lines: int | None = Field(None, ge=0)
    multiline: bool = False


class Grep(WorkspaceTool[GrepInput, str]):
    """`grep`: searches the text of files with a regular expression."""

    name = "grep"
    input_schema = GrepInput
    is_read_only = limits_output = True
    category = "files"

    def accesses(self, args: GrepInput, ctx: ToolContext) -> list[Access]:
        return [Access("search", args.path or ".", self.workspace(ctx))]

    async def validate(self, args: GrepInput, ctx: ToolContext, *, environment: Environment) -> None:
        if args.path:
            args.path = await real_path(environment, self.workspace(ctx), args.path)

    async def invoke(
        self, args: GrepInput, ctx: ToolContext, *, environment: Environment, reads: ReadLog
    ) -> str:
        workspace = self.workspace(ctx)
        pattern = await off_loop(
            lambda: expression(args.pattern, case_sensitive=args.case_sensitive, multiline=args.multiline)
        )
        search = Search(pattern, args.output_mode, args.context_lines or 0, args.multiline)
        start = await environment.stat(workspace, args.path or ".")
        if start.kind == "folder":
            keep = await off_loop(_filter, args, start.path)
            listing = await environment.walk(workspace, start.path, keep=keep)
        else:
            require_file(start)
            require_text(start.path, await environment.read(workspace, start.path, size=8000))
            if start.size > MAX_WHOLE:
                raise ToolError(_too_large(start))
            listing = Listing([start], [])
        notes, searched = list(listing.gaps), 0
        for batch in _batches(listing.entries, notes):
            files = await environment.read_many(workspace, batch, size=MAX_WHOLE)
            notes += [f"{path} could not be read." for path in batch if path not in files]
            await off_loop(search.add, files)
            searched += len(files)
            if search.stopped:
                notes.insert(0, search.stopped)
                break
        if search.cut:
            notes.insert(0, search.cut)
        reads.found(workspace, search.quoted)
        return report(search.lines or [f"No matches in {searched:,} file{'s' * (searched != 1)}."], notes)


def _too_large(entry: Entry) -> str:
    return f"{entry.path} was not searched: it is over {MAX_WHOLE // 1024**2} MiB."


def _filter(args: GrepInput, folder: str) -> Callable[[str], bool]:
    kind = (args.type or "").strip().lower().lstrip("*.")
    extensions = next((known for names, known in _TYPES.items() if kind in names.split()), kind)
    endings = tuple(f".{extension}" for extension in extensions.split()) or ("",)
    matches = path_matcher(args.glob or "*", anywhere=True)
    # A glob may be written from the folder searched or from the workspace.
    either = all if (args.glob or "").startswith("!") else any
    prefixes = [""] if folder == "." else ["", f"{folder}/"]

    def keep(path: str) -> bool:
        return path.lower().endswith(endings) and (
            not args.glob or either(matches(prefix + path) for prefix in prefixes)
        )

    return keep


def _batches(entries: Sequence[Entry], notes: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for entry in entries:
        if entry.kind != "file":
            continue
        if entry.size > MAX_WHOLE:
            notes.append(_too_large(entry))
            continue
        batch.append(entry.path)
        size += entry.size
        if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
