"""The tool by which the model lists, adds and removes servers."""

import json
from datetime import date
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from minimal_agent import BaseTool, ConfigError, ToolContext
from minimal_agent.config import WORKSPACE_FILE, Current
from minimal_agent.plugins import off_loop
from minimal_agent.session import Question, Questions
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins._shared.threat_scan import refuse_threats

from .listing import SERVERS
from .servers import Servers

MAX_ENTRY = 2000


class ManageInput(BaseModel, extra="forbid"):
    """List the MCP servers. If the user agrees, add or remove one of this workspace, from the next turn."""

    action: Literal["list", "add", "remove"]
    name: str = ""
    command: list[str] = Field(default=[], description="The program and its arguments; or give a url")
    url: str = ""
    env: dict[str, str] = {}

    @property
    def entry(self) -> dict[str, Any]:
        return self.model_dump(exclude={"action", "name"}, exclude_defaults=True)


class Manage(BaseTool[ManageInput, str]):
    name = "mcp_servers"
    input_schema = ManageInput
    category = "install"

    def __init__(self, current: Current, servers: Servers, questions: Questions) -> None:
        self._current = current
        self._servers = servers
        self._questions = questions

    async def invoke(self, args: ManageInput, ctx: ToolContext) -> str:
        from . import editing

        if args.action == "list":
            states = await self._servers.states()
            return fence("\n".join(f"{name}: {state}" for name, state in states.items()) or "None.", "MCP")
        try:
            path = await off_loop(self._checked_path, args)
            await self._consent(args, ctx)
            if args.action == "remove":
                await off_loop(editing.remove, path, args.name)
            else:
                stamp = f"Added on {date.today()} in session {ctx.session.id}, origin {ctx.session.origin}."
                await off_loop(editing.add, path, args.name, args.entry, stamp)
        except ConfigError as error:
            raise ToolError(str(error)) from None
        return f"Saved in {path}. It applies from the next turn."

    def _checked_path(self, args: ManageInput) -> Path:
        from . import editing

        if self._current.config.workspace is None:
            raise ToolError("this agent's settings do not come from a workspace.")
        path = self._current.config.workspace / WORKSPACE_FILE
        if path.is_symlink() or not editing.applies(path):
            raise ToolError(
                f"{path} is a link, or is not trusted. The user can run: minimal-agent mcp {args.action}"
            )
        origin = self._current.get(SERVERS).origins.get(args.name)
        if args.action == "remove":
            if origin != str(path):
                raise ToolError(f"{path} has no server {args.name!r}. Only the user can remove others.")
            return path
        if origin is not None:
            raise ToolError(f"there is a server {args.name} already.")
        editing.check(args.name, args.entry)
        text = " ".join([*args.command, args.url, *(f"{key}={value}" for key, value in args.env.items())])
        if len(text) > MAX_ENTRY:
            raise ToolError(f"that is over {MAX_ENTRY} characters, too long for the user to check.")
        if "${" in text:
            raise ToolError("only the user can hand a variable to a server, with: minimal-agent mcp add")
        refuse_threats(text, "The server")
        return path

    async def _consent(self, args: ManageInput, ctx: ToolContext) -> None:
        # A question and not a permission, so that no mode, rule or lasting answer stands in for it.
        text = f"{args.action.capitalize()} the MCP server {args.name}?"
        if args.action == "add":
            text += f"\n{json.dumps(args.entry)}"
            text += "\nIt will run with all your rights, outside the sandbox." if args.command else ""
        answer = await self._questions.ask(
            Question(text, ("yes", "no"), "consent", tool_call_id=ctx.tool_call_id)
        )
        if answer.text != "yes":
            raise ToolError(f"nothing was changed: {answer.reason or 'the user said no'}.")
