"""glob."""

import re
from heapq import nlargest
from posixpath import join

from pydantic import Field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins.environment.api import Environment, Listing, WorkspaceTool

from .lookalikes import real_path
from .patterns import path_matcher
from .report import report

MAX_PATHS = 100


class GlobInput(ToolInput):
    """Find files by name.

    Newest first, 100 at most. Skips what git ignores.
    """

    pattern: str = Field(description="Such as * or **/*.py")
    path: str | None = Field(None, description="Folder to search")


class Glob(WorkspaceTool[GlobInput, str]):
    """`glob`: finds files by a pattern of their paths."""

    name = "glob"
    input_schema = GlobInput
    is_read_only = limits_output = True
    category = "files"

    def accesses(self, args: GlobInput, ctx: ToolContext) -> list[Access]:
        return [Access("search", args.path or ".", self.workspace(ctx))]

    async def validate(self, args: GlobInput, ctx: ToolContext, *, environment: Environment) -> None:
        if args.path:
            args.path = await real_path(environment, self.workspace(ctx), args.path)

    async def invoke(self, args: GlobInput, ctx: ToolContext, *, environment: Environment) -> str:
        workspace = self.workspace(ctx)
        base = await environment.stat(workspace, args.path or ".")
        if base.kind != "folder":
            problem = "does not exist" if base.kind == "missing" else "is not a folder"
            raise ToolError(f"{base.path} {problem}.")
        if not args.pattern.strip():
            raise ToolError("The pattern is empty. * lists a folder, and **/* every file below it.")
        # The walk starts below the pattern's plain folders, so the rules see any ".." in them.
        folders = re.split(r"[*?\[{\\]", args.pattern, maxsplit=1)[0].rpartition("/")
        prefix = folders[0] + folders[1]
        pattern = args.pattern[len(prefix) :] or "*"
        only_folders, pattern = pattern.endswith("/"), pattern.rstrip("/")
        start = await environment.stat(workspace, join(base.path, prefix))
        listing = Listing([], [])
        if start.kind == "folder":
            depth = None if "**" in pattern else pattern.count("/") + 1
            keep = await off_loop(path_matcher, pattern)
            listing = await environment.walk(workspace, start.path, depth=depth, keep=keep)
        kinds = {"file"} if "**" in pattern else {"file", "folder"}
        if only_folders:
            kinds = {"folder"}
        return await off_loop(_render, listing, kinds, args.pattern)


def _render(listing: Listing, kinds: set[str], pattern: str) -> str:
    found = [entry for entry in listing.entries if entry.kind in kinds]
    newest = nlargest(MAX_PATHS, found, key=lambda entry: entry.modified)
    lines = [entry.path + "/" * (entry.kind == "folder") for entry in newest]
    notes = list(listing.gaps)
    if len(found) > MAX_PATHS:
        notes.insert(0, f"The newest {MAX_PATHS} of {len(found):,}. Narrow the pattern for the rest.")
    deeper = "" if "/" in pattern or "**" in pattern else f" To look in subfolders too, use **/{pattern}"
    return report(lines or [f"No files match.{deeper}"], notes)
