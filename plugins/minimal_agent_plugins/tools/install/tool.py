"""The tool."""

import hashlib
import tempfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from pydantic import Field

from minimal_agent import BaseTool, ToolContext
from minimal_agent.llm import LLMTool
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolError, ToolInput
from minimal_agent_plugins._shared.threat_scan import refuse_threats

from .api import Installer


class InstallInput(ToolInput):
    """Add to this workspace, once the user agrees. It applies from the next turn."""

    kind: str
    name: str = Field(pattern=r"^[a-z0-9]+([_-][a-z0-9]+)*$", max_length=64)
    content: str = Field(max_length=64_000, description="The whole file")


class Install(BaseTool[InstallInput, str]):
    name = "install"
    input_schema = InstallInput
    category = "install"

    def __init__(self, installers: Sequence[Installer]) -> None:
        self._installers = {each.kind: each for each in installers}

    def as_llm_tool(self) -> LLMTool:
        schema = super().as_llm_tool()
        schema.parameters["properties"]["kind"]["enum"] = list(self._installers)
        return schema

    def needs_permission(self, args: InstallInput) -> bool:
        return True

    def accesses(self, args: InstallInput, ctx: ToolContext) -> list[Access]:
        # So that a lasting answer covers this content alone.
        return [
            Access(
                "install",
                f"{args.kind} {args.name} {hashlib.sha256(ascii(args.content).encode()).hexdigest()[:16]}",
            )
        ]

    def permission_description(self, args: InstallInput) -> str:
        return f"Install the {args.kind} {args.name}:\n{args.content}"

    async def validate(self, args: InstallInput, ctx: ToolContext) -> None:
        await off_loop(self._target, args, ctx)
        await off_loop(refuse_threats, args.content, f"The {args.kind}")
        check, root = self._installers[args.kind].check, ctx.session.workspace_root
        assert root  # `_target` saw to that
        try:
            await off_loop(check, _stamped(args.content, ctx), args.name, root)
        except ValueError as error:
            raise ToolError(f"that is not a valid {args.kind}: {error}") from None

    async def invoke(self, args: InstallInput, ctx: ToolContext) -> str:
        data = _stamped(args.content, ctx).encode(errors="replace")

        def write() -> Path:
            path = self._target(args, ctx)
            path.parent.mkdir(parents=True, exist_ok=True)
            # Linked into place, so that it is whole and replaces nothing.
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as file:
                file.write(data)
                file.flush()
                path.hardlink_to(file.name)
            return path

        return f"Installed as {await off_loop(write)}. It applies from the next turn."

    def _target(self, args: InstallInput, ctx: ToolContext) -> Path:
        if ctx.session.owner is not None:
            raise ToolError("it would apply to every user of this agent, so only the operator can install.")
        root = ctx.session.workspace_root
        if args.kind not in self._installers or root is None:
            raise ToolError(f"it needs a workspace, and one of the kinds: {', '.join(self._installers)}.")
        path = root / ".minimal_agent" / self._installers[args.kind].path.format(name=args.name)
        if path.resolve() != path:
            raise ToolError(f"{path} leads through a link, so it could land elsewhere.")
        if path.exists():
            raise ToolError(f"{path} exists already. Choose another name, or ask the user to remove it.")
        return path


def _stamped(content: str, ctx: ToolContext) -> str:
    session = ctx.session
    stamp = f"# Installed on {date.today()} in session {session.id}. Origin of that turn: {session.origin}.\n"
    first, _, rest = content.lstrip().partition("\n")
    return f"---\n{stamp}{rest}" if first.strip() == "---" else stamp + content
