"""Calling a LangChain tool as one of ours."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function

from minimal_agent import ConfigError, Finish, OutcomeUnknown, ToolContext
from minimal_agent.plugins import resolved
from minimal_agent.tools import AnyTool, BridgeEntry, ToolError, tool_from_schema

from .content import result_of
from .injected import Injected


@dataclass(frozen=True)
class Extras:
    """What the program adds to each call."""

    inject: Mapping[str, Any]
    config: Mapping[str, Any]
    on_artifact: Callable[[Any, ToolContext], object] | None = None


def bridge(label: str, given: object, entry: BridgeEntry, extras: Extras) -> list[AnyTool]:
    def make(tool: object, name: str, read_only: bool) -> AnyTool:
        if not isinstance(tool, BaseTool):
            hint = " Pass an instance." if isinstance(tool, type) else ""
            raise ConfigError(f"it is a {type(tool).__name__}, not a LangChain tool or toolkit.{hint}")
        return _Bridged(tool, name, read_only, extras).tool

    return entry.build(label, [(_name_of(each), each) for each in _unpacked(given)], make)


def _unpacked(given: object) -> Iterator[object]:
    if hasattr(given, "get_tools") and not isinstance(given, type):
        yield from _unpacked(given.get_tools())
    elif isinstance(given, list | tuple | Iterator):
        for each in given:
            yield from _unpacked(each)
    else:
        yield given


def _name_of(item: object) -> str:
    return item.name if isinstance(item, BaseTool) else getattr(item, "__name__", type(item).__name__)


class _Bridged:
    def __init__(self, theirs: BaseTool, name: str, read_only: bool, extras: Extras) -> None:
        self._theirs, self._extras = theirs, extras
        self._injected = Injected(theirs, extras.inject)
        schema = dict(convert_to_openai_function(theirs)["parameters"])
        if hidden := self._injected.names:  # LangChain leaves them in a schema that was written by hand
            schema["properties"] = {k: v for k, v in schema.get("properties", {}).items() if k not in hidden}
            schema["required"] = [key for key in schema.get("required", ()) if key not in hidden]
        self.tool = tool_from_schema(name, theirs.description, schema, self._call, read_only=read_only)

    async def _call(self, ctx: ToolContext, /, **arguments: Any) -> Any:
        call_id = ctx.tool_call_id or "call"
        arguments = {key: value for key, value in arguments.items() if key not in self._injected.names}
        arguments |= await self._injected.values(ctx, call_id, self.tool)
        try:
            message = await self._invoke(
                ToolCall(name=self._theirs.name, args=arguments, id=call_id, type="tool_call"), ctx
            )
        except ToolException as error:
            raise ToolError(str(error) or "the tool gave no reason.") from error
        except ValueError as error:
            if "_parse_input" not in _frames(error):
                raise
            raise ToolError(_refusal(error)) from error  # by the schema's validators, so nothing has run
        if not isinstance(message, ToolMessage):
            raise OutcomeUnknown(f"it returned a {type(message).__name__}, which only a graph can apply.")
        result = result_of(message.content)
        if message.status == "error":
            raise ToolError(self.tool.render_result_for_assistant(result))
        if message.artifact is not None and self._extras.on_artifact:
            await resolved(self._extras.on_artifact(message.artifact, ctx))
        return Finish(result) if self._theirs.return_direct else result

    async def _invoke(self, call: ToolCall, ctx: ToolContext) -> object:
        tool, config = self._theirs, cast("RunnableConfig", dict(self._extras.config))
        if _is_async(tool):
            try:
                return await tool.ainvoke(call, config)
            except NotImplementedError as error:
                if _frames(error)[-1] != "_arun":  # many tools have an `_arun` that only raises this
                    raise
        # Not in LangChain's executor, where a cancelled call would go on beside the next write.
        return await ctx.in_thread(lambda: tool.invoke(call, config), read_only=self.tool.is_read_only)


def _is_async(tool: BaseTool) -> bool:
    own = type(tool)._arun
    if own in (StructuredTool._arun, Tool._arun):
        return getattr(tool, "coroutine", None) is not None
    return own is not BaseTool._arun


def _frames(error: BaseException) -> list[str]:
    return [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]


def _refusal(error: ValueError) -> str:
    """Without the input that pydantic quotes, which may hold injected values."""
    if not hasattr(error, "errors"):
        return str(error)
    return "; ".join(
        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()
    )
