"""grep."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import Field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins._shared.text import HEAD, is_binary
from minimal_agent_plugins.environment.api import Entry, Environment, Listing, WorkspaceTool

from .content import require_file, require_text
from .lookalikes import real_path
from .matching import Mode, Search
from .patterns import expression, path_matcher
from .report import report
from .sifting import SIFTED_FILES, Sifter
from .tracking import MAX_WHOLE, ReadLog

_PEEK_ABOVE = 256 * 1024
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
        search = await off_loop(Search, pattern, args.output_mode, args.context_lines or 0, args.multiline)
        sifter = Sifter(environment, workspace, search.for_ripgrep, search.multiline)
        start = await environment.stat(workspace, args.path or ".")
        if start.kind == "folder":
            keep = await off_loop(_filter, args, start.path) if args.glob or args.type else None
            listing = await sifter.walk(start.path, keep)
        else:
            require_file(start)
            require_text(start.path, await environment.read(workspace, start.path, size=HEAD))
            if start.size > MAX_WHOLE:
                raise ToolError(_too_large(start))
            listing = Listing([start], [])
        notes = list(listing.gaps)
        searched = await _search(environment, workspace, listing.entries, search, sifter, notes)
        if search.cut:
            notes.insert(0, search.cut)
        reads.found(workspace, search.quoted)
        return report(search.lines or [f"No matches in {searched:,} file{'s' * (searched != 1)}."], notes)


async def _search(
    environment: Environment,
    workspace: Path,
    entries: Sequence[Entry],
    search: Search,
    sifter: Sifter,
    notes: list[str],
) -> int:
    """Give the search the files that may match, in order, until it stops. Returns how many were searched."""
    searched = 0
    for first in range(0, len(entries), SIFTED_FILES):
        part = [entry for entry in entries[first : first + SIFTED_FILES] if entry.kind == "file"]
        notes += [_too_large(entry) for entry in part if entry.size > MAX_WHOLE]
        sizes = {entry.path: entry.size for entry in part if entry.size <= MAX_WHOLE}
        total = len(sizes)
        if len(entries) > 1:
            for path in await sifter.without_match(list(sizes)):
                del sizes[path]
        if large := [path for path, size in sizes.items() if size > _PEEK_ABOVE]:
            for path, head in (await environment.read_many(workspace, large, size=HEAD)).items():
                if is_binary(head):
                    del sizes[path]
        searched += total - len(sizes)
        for batch in _batches(sizes):
            files = await environment.read_many(workspace, batch, size=MAX_WHOLE)
            notes += [f"{path} could not be read." for path in batch if path not in files]
            await off_loop(search.add, files)
            searched += len(files)
            if search.stopped:
                notes.insert(0, search.stopped)
                return searched
    return searched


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


def _batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for path, size in sizes.items():
        batch.append(path)
        total += size
        if len(batch) == _BATCH_FILES or total > _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
