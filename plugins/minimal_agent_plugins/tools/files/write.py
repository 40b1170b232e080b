"""write_file, and what it shares with the tools that edit."""

from abc import abstractmethod
from collections.abc import Sequence
from posixpath import basename
from typing import TypeVar

from attrs import frozen
from pydantic import ConfigDict, PrivateAttr

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput, ValidationErr
from minimal_agent_plugins.environment.api import Backups, Environment

from .api import FileEdited
from .changes import NotFound, rewritten
from .content import require_file, require_text
from .lookalikes import real_path
from .notebook import Notebook
from .preview import changed_lines, diff, excerpt
from .tracking import MAX_WHOLE, ReadLog, Seen, TrackedTool, refusal, was_shown

_TOO_LARGE = f"over {MAX_WHOLE // 1024**2} MiB, too large for a file tool. Use a command."


class ChangeInput(ToolInput):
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


class WriteFileInput(ChangeInput):
    """Create or overwrite a file.

    Read an existing file first.
    """

    content: str


@frozen
class Change:
    """What a call makes of a file."""

    content: bytes
    diff: str
    notes: Sequence[str] = ()
    """For the model."""


@frozen
class _Planned:
    path: str
    before: bytes | None
    seen: Seen
    change: Change


In = TypeVar("In", bound=ChangeInput)


class ChangeTool(TrackedTool[In, str]):
    verb: str
    creates = False

    @abstractmethod
    def change(self, args: In, path: str, before: bytes | None) -> Change:
        """Blocks."""

    @abstractmethod
    def texts(self, args: In) -> tuple[str, str]:
        """What goes and what comes, as far as the arguments alone tell."""

    def quoted(self, args: In) -> str | None:
        """Text that must be in the file. A call that has none needs the file's present content read."""
        return None

    def needs_permission(self, args: In) -> bool:
        return True

    def accesses(self, args: In, ctx: ToolContext) -> list[Access]:
        return [Access("write", args.file_path, self.workspace(ctx))]

    def permission_description(self, args: In) -> str:
        return args.preview or f"{self.verb} {args.file_path}\n{diff(*self.texts(args))}"

    async def validate(
        self, args: In, ctx: ToolContext, *, environment: Environment, reads: ReadLog
    ) -> ValidationErr | None:
        # Here, so that the guards rule on the real name.
        real = await real_path(environment, self.workspace(ctx), args.file_path)
        if self.creates and basename(real) != basename(args.file_path):
            return ValidationErr(
                f"{args.file_path!a} is missing, and {real!a} looks the same. Use that name, or edit_file."
            )
        args.file_path = real
        try:
            plan = await self._plan(args, ctx, environment, reads)
        except ToolError as error:
            return ValidationErr(str(error))
        verb = "Create" if plan.before is None else self.verb
        args.preview = f"{verb} {plan.path}\n{plan.change.diff}"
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
        plan = await self._plan(args, ctx, environment, reads)
        path, before, change = plan.path, plan.before, plan.change
        if args.preview and changed_lines(args.preview) != changed_lines(change.diff):
            raise ToolError(f"{path} has changed since this call was approved. Read it again first.")
        if backups and before is not None:
            await backups.save(workspace / path, before)
        await environment.write(workspace, path, change.content, replacing=before)
        if plan.seen == "current":  # otherwise the rest of the file is still unseen
            await reads.saw(workspace, path, change.content)
        ctx.session.events.emit(FileEdited(ctx.tool_call_id, path, change.diff, before is None))
        lines = [f"{'Created' if before is None else 'Updated'} {path} ({len(change.content):,} bytes)."]
        lines += change.notes
        if plan.seen == "changed":
            lines.append("It has other changes since you read it, which were kept.")
        return "\n".join(lines if self.creates else lines + excerpt(change.diff))

    async def _plan(self, args: In, ctx: ToolContext, environment: Environment, reads: ReadLog) -> _Planned:
        workspace = self.workspace(ctx)
        if max(map(len, self.texts(args))) > MAX_WHOLE:
            raise ToolError(f"The text is {_TOO_LARGE}")
        if args.file_path.endswith("/"):
            raise ToolError(f"{args.file_path} names a folder. Give a file's path: its folders are made too.")
        entry, before = await environment.stat(workspace, args.file_path, writing=True), None
        seen: Seen = "current"
        if entry.kind != "missing" or not self.creates:
            require_file(entry)
            if entry.size > MAX_WHOLE:
                raise ToolError(f"{entry.path} is {_TOO_LARGE}")
            before = await environment.read(workspace, entry.path, size=MAX_WHOLE + 1)
            require_text(entry.path, before)
            seen = await reads.state_of(workspace, entry.path, before)
        if seen != "current" and not await self._may_skip_reading(args, ctx, reads, entry.path):
            raise refusal(entry.path, seen)
        try:
            change = await off_loop(self._checked_change, args, entry.path, before)
        except NotFound as error:
            if seen == "changed":
                raise ToolError(f"{error} The file has changed since this session read it.") from None
            raise
        return _Planned(entry.path, before, seen, change)

    async def _may_skip_reading(self, args: In, ctx: ToolContext, reads: ReadLog, path: str) -> bool:
        """A match shows that the model knows the text that it replaces, unless it only guessed."""
        quoted = self.quoted(args)
        if quoted is None:
            return False
        if reads.knows(self.workspace(ctx), path):
            return True
        return await off_loop(was_shown, ctx.session.transcript[::-1], path, quoted)

    def _checked_change(self, args: In, path: str, before: bytes | None) -> Change:
        change = self.change(args, path, before)
        if before and Notebook.parse(path, before) and not Notebook.parse(path, change.content):
            raise ToolError(f"{path} would no longer be a valid notebook. Use edit_notebook.")
        return change


class WriteFile(ChangeTool[WriteFileInput]):
    """`write_file`: creates or overwrites a file."""

    name = "write_file"
    input_schema = WriteFileInput
    verb = "Overwrite"
    creates = True

    def change(self, args: WriteFileInput, path: str, before: bytes | None) -> Change:
        after = rewritten(before, args.content)
        return Change(after, diff(before or b"", after))

    def texts(self, args: WriteFileInput) -> tuple[str, str]:
        return "", args.content
