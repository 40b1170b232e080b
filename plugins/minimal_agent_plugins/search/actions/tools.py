"""The four tools that stand in for the rest."""

import json
from collections import Counter
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from minimal_agent.errors import suggestion
from minimal_agent.plugins import off_loop
from minimal_agent.tools import BaseTool, Catalog, ToolContext, ToolError, ToolInput

from .entries import group, line, schema
from .finder import Finder

PAGE = 50


class ListInput(ToolInput):
    """List the groups of actions, or the actions in one."""

    group: str | None = None
    offset: int = Field(0, ge=0)


class ListActions(BaseTool[ListInput, str]):
    name = "list_actions"
    input_schema = ListInput
    is_read_only = True
    category = "search"

    async def invoke(self, args: ListInput, ctx: ToolContext, *, catalog: Catalog) -> str:
        groups, page = Counter(map(group, catalog.visible)), slice(args.offset, args.offset + PAGE)
        if wanted := (args.group or "").strip().casefold():
            tools = [tool for tool in catalog.visible if group(tool).casefold() == wanted]
            if not tools:
                raise ToolError(f"there is no group {args.group!r}. {suggestion(wanted, groups)}")
            total, lines = len(tools), await off_loop(lambda: [line(tool) for tool in tools[page]])
        else:
            total, lines = len(groups), [f"{name} ({count})" for name, count in groups.items()][page]
        more = f" Continue with offset={page.stop}." if page.stop < total else ""
        return "\n".join([*lines, f"[{total:,} {'actions' if wanted else 'groups'} in all.{more}]"])


class SearchInput(ToolInput):
    """Find actions: the many tools that you have beyond those shown. Search before saying that you can't."""

    query: str = Field(min_length=1, max_length=2000, description="What you want to do")
    limit: int = Field(5, ge=1, le=PAGE)


class SearchActions(BaseTool[SearchInput, str]):
    name = "search_actions"
    input_schema = SearchInput
    is_read_only = True
    category = "search"

    async def invoke(self, args: SearchInput, ctx: ToolContext, *, catalog: Catalog, finder: Finder) -> str:
        tools, notice = await finder.find(catalog.visible, args.query, args.limit)
        lines = [line(tool) for tool in tools] or ["No matches. Try other words, or list_actions."]
        return "\n".join([*lines, *([f"[{notice}]"] if notice else [])])


class DescribeInput(ToolInput):
    """Get an action's description and the schema of its arguments."""

    name: str


class DescribeAction(BaseTool[DescribeInput, str]):
    name = "describe_action"
    input_schema = DescribeInput
    is_read_only = True
    category = "search"

    async def invoke(self, args: DescribeInput, ctx: ToolContext, *, catalog: Catalog) -> str:
        tools = {tool.name: tool for tool in catalog.visible}
        if args.name not in tools:
            raise ToolError(f"there is no action {args.name!r}. {suggestion(args.name, tools)}")
        return json.dumps(schema(tools[args.name]).model_dump(), ensure_ascii=False)


class InvokeInput(ToolInput):
    """Run an action, with the arguments that describe_action gives for it."""

    # An argument put beside `name` would otherwise be lost, and the action run without it.
    model_config = ConfigDict(extra="forbid")

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)

    @field_validator("arguments", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str):  # some models send the object as JSON text
            return json.loads(value.strip() or "{}")
        return value or {}


class InvokeAction(BaseTool[InvokeInput, str]):
    """The loop dispatches the real tool in its place, so this one never has an effect."""

    name = "invoke_action"
    input_schema = InvokeInput
    is_read_only = True
    category = "search"

    async def invoke(self, args: InvokeInput, ctx: ToolContext) -> str:
        raise ToolError(
            f"invoke_action cannot be called from another action or step. Name {args.name} itself."
        )
