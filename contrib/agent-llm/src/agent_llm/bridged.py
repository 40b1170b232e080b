"""llm's functions and toolboxes, as tools."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import llm

from minimal_agent import ToolContext
from minimal_agent.llm import ImagePart
from minimal_agent.tools import AnyTool, BridgeEntry, tool_from_schema

from .thread import ToolboxThread

Run = Callable[[llm.ToolCall], Any]


def function_tools(label: str, tool: llm.Tool, entry: BridgeEntry) -> Sequence[AnyTool]:
    return entry.build(label, [(tool.name, tool)], partial(_bridge, partial(_invoke, tool)))


async def toolbox_tools(
    label: str,
    kind: type[llm.Toolbox],
    arguments: Mapping[str, Any],
    entry: BridgeEntry,
    thread: ToolboxThread,
) -> Sequence[AnyTool]:
    def make(kept: dict[str, Any]) -> Any:
        toolbox: Any = kind(**arguments)
        # llm calls one or the other, so a toolbox that has both must not get both.
        has_prepare = kind.prepare is not llm.Toolbox.prepare
        if has_prepare:
            toolbox.prepare()

        async def listed() -> list[llm.Tool]:
            if not has_prepare:
                await toolbox.prepare_async()
            kept.update({each.name: each for each in toolbox.tools()})
            return [replace(each, implementation=None) for each in kept.values()]

        return listed()

    def run(call: llm.ToolCall) -> Any:
        return thread.submit(lambda kept: _invoke(kept[call.name], call)).result()

    tools = await asyncio.wrap_future(thread.submit(make))
    return entry.build(label, [(each.name, each) for each in tools], partial(_bridge, run))


def _bridge(run: Run, tool: llm.Tool, name: str, read_only: bool) -> AnyTool:
    async def call(ctx: ToolContext, /, **arguments: Any) -> object:
        theirs = llm.ToolCall(tool.name, arguments, ctx.tool_call_id)
        result = await ctx.in_thread(partial(run, theirs), read_only=read_only)
        if isinstance(result, llm.ToolOutput):
            return await asyncio.to_thread(_with_attachments, result)
        return result

    description = inspect.cleandoc(tool.description or "")
    schema = {"type": "object", **tool.input_schema}
    return tool_from_schema(name, description, schema, call, read_only=read_only)


def _invoke(tool: llm.Tool, call: llm.ToolCall) -> Any:
    if tool.implementation is None:
        raise TypeError(f"{tool.name} has no implementation.")
    takes_call = "llm_tool_call" in inspect.signature(tool.implementation).parameters
    return tool.implementation(**call.arguments, **({"llm_tool_call": call} if takes_call else {}))


def _with_attachments(result: llm.ToolOutput) -> object:
    return [result.output, *map(_attachment, result.attachments)] if result.attachments else result.output


def _attachment(attachment: Any) -> object:
    if not (attachment.content or attachment.path):
        return attachment.url  # not fetched, since no guard has ruled on that host
    kind, data = attachment.resolve_type() or "", attachment.content_bytes()
    return ImagePart.from_bytes(data, kind) if kind.startswith("image/") else data
