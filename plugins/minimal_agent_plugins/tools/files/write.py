"""write_file and edit_file."""

from abc import abstractmethod
from pathlib import Path
from typing import TypeVar

from pydantic import ConfigDict, PrivateAttr

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput, ValidationErr
from minimal_agent_plugins.environment.api import Backups, Environment

from .changes import edited, rewritten
from .content import require_file, require_text
from .preview import diff
from .tracking import MAX_WHOLE, ReadLog, TrackedTool

_TOO_LARGE = f"over {MAX_WHOLE // 1024**2} MiB, too large for a file tool. Use a command."


class _ChangeInput(ToolInput):
    model_config = ConfigDict(extra="forbid")

    file_path: str
    _preview: str | None = PrivateAttr(None)

    @property
    def preview(self) -> str | None:
        """Set by `validate`, which can read the file, for `permission_description`, which cannot."""
        return self._preview

    @preview.setter
    def preview(self, text: str) -> None:
        self._preview = text


class WriteFileInput(_ChangeInput):
    """Create or overwrite a file.

    Read an existing file first.
    """

    content: str


class EditFileInput(_ChangeInput):
    """Replace text in a file.

    Read the file first. old_string must match exactly once.
    """

    old_string: str
    new_string: str


In = TypeVar("In", bound=_ChangeInput)


class _ChangeTool(TrackedTool[In, str]):
    verb: str
    creates: bool

    @abstractmethod
    def change(self, args: In, before: bytes | None) -> bytes:
        """The file's new bytes."""

    @abstractmethod
    def texts(self, args: In) -> tuple[str, str]:
        """What goes and what comes, as far as the arguments alone tell."""

    def needs_permission(self, args: In) -> bool:
        return True

    def accesses(self, args: In, ctx: ToolContext) -> list[Access]:
        return [Access("write", args.file_path, self.workspace(ctx))]

    def permission_description(self, args: In) -> str:
        return args.preview or f"{self.verb} {args.file_path}\n{diff(*self.texts(args))}"

    async def validate(
        self, args: In, ctx: ToolContext, *, environment: Environment, reads: ReadLog
    ) -> ValidationErr | None:
        try:
            path, before, after = await self._plan(args, self.workspace(ctx), environment, reads)
        except ToolError as error:
            return ValidationErr(str(error))
        verb = "Create" if before is None else self.verb
        args.preview = f"{verb} {path}\n{await off_loop(diff, before or b'', after)}"
        return None

    async def invoke(
        self,
        args: In,
        ctx: ToolContext,
        *,
        environment: Environment,
        reads: ReadLog,
        backups: Backups | None = None,
    ) -> str:
        workspace = self.workspace(ctx)
        # Planned again, because the file can change while a person decides.
        path, before, after = await self._plan(args, workspace, environment, reads)
        if backups and before is not None:
            await backups.save(workspace / path, before)
        await environment.write(workspace, path, after, replacing=before)
        await reads.saw(workspace, path, after)
        return f"{'Created' if before is None else 'Updated'} {path} ({len(after):,} bytes)."

    async def _plan(
        self, args: In, workspace: Path, environment: Environment, reads: ReadLog
    ) -> tuple[str, bytes | None, bytes]:
        if max(map(len, self.texts(args))) > MAX_WHOLE:
            raise ToolError(f"The text is {_TOO_LARGE}")
        if args.file_path.endswith("/"):
            raise ToolError(f"{args.file_path} names a folder. Give a file's path: its folders are made too.")
        entry, before = await environment.stat(workspace, args.file_path, writing=True), None
        if entry.kind != "missing" or not self.creates:
            require_file(entry)
            if entry.size > MAX_WHOLE:
                raise ToolError(f"{entry.path} is {_TOO_LARGE}")
            before = await environment.read(workspace, entry.path, size=MAX_WHOLE + 1)
            require_text(entry.path, before)
            await reads.require(workspace, entry.path, before)
        return entry.path, before, await off_loop(self.change, args, before)


class WriteFile(_ChangeTool[WriteFileInput]):
    """`write_file`: creates or overwrites a file."""

    name = "write_file"
    input_schema = WriteFileInput
    verb = "Overwrite"
    creates = True

    def change(self, args: WriteFileInput, before: bytes | None) -> bytes:
        return rewritten(before, args.content)

    def texts(self, args: WriteFileInput) -> tuple[str, str]:
        return "", args.content


class EditFile(_ChangeTool[EditFileInput]):
    """`edit_file`: replaces a piece of text in a file."""

    name = "edit_file"
    input_schema = EditFileInput
    verb = "Edit"
    creates = False

    def change(self, args: EditFileInput, before: bytes | None) -> bytes:
        return edited(before or b"", args.old_string, args.new_string)

    def texts(self, args: EditFileInput) -> tuple[str, str]:
        return args.old_string, args.new_string
