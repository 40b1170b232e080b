"""One toolset's tools and instructions, in one session."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, Tool, exceptions
from pydantic_ai.messages import BinaryContent, ToolReturn
from pydantic_ai.models.test import TestModel
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, ToolsetTool
from pydantic_ai.usage import RunUsage

from minimal_agent import OutcomeUnknown, Retry, ToolContext
from minimal_agent.errors import describe_error, log_error
from minimal_agent.llm import ImagePart
from minimal_agent.plugins import resolved
from minimal_agent.session import SessionView
from minimal_agent.tools import (
    AnyTool,
    BridgeEntry,
    GuardedCall,
    ImportedEntry,
    LeftOut,
    ToolError,
    refusal,
    tool_from_schema,
)

from .entered import Entered

LIST_SECONDS = 60


def load(entry: ImportedEntry) -> AbstractToolset[Any]:
    found = entry.load(lambda each: isinstance(each, AbstractToolset | Tool | list | tuple))
    return as_toolset(found if isinstance(found, list | tuple) else [found])


def as_toolset(items: Sequence[Any]) -> AbstractToolset[Any]:
    toolsets = [each for each in items if isinstance(each, AbstractToolset)]
    tools = [each for each in items if not isinstance(each, AbstractToolset)]
    for each in tools:
        if not isinstance(each, Tool) and not callable(each):
            raise TypeError(f"A {type(each).__name__} is not a pydantic-ai toolset, Tool or function.")
    if tools:
        toolsets.append(FunctionToolset(tools))
    return toolsets[0] if len(toolsets) == 1 else CombinedToolset(toolsets)


class BridgedToolset:
    def __init__(
        self,
        label: str,
        entry: BridgeEntry,
        session: SessionView,
        make: Callable[[], AbstractToolset[Any]],
        deps: Callable[[], Awaitable[object]],
    ) -> None:
        self.tools: Sequence[AnyTool] = ()
        self.left_out: Sequence[LeftOut] = ()
        self._label, self._entry, self._session, self._make, self._deps = label, entry, session, make, deps
        self._toolset: AbstractToolset[Any] | None = None
        self._entered: Entered | None = None
        self._current: AbstractToolset[Any] | None = None
        self._listed: dict[str, ToolsetTool[Any]] = {}
        self._definitions: list[ToolDefinition] | None = []
        self._has_failed = False
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        """List the tools, entering the toolset if need be. If that fails, it has none for this run."""
        async with self._lock:
            if self._has_failed:
                return
            try:
                async with asyncio.timeout(LIST_SECONDS):
                    await self._list()
                definitions = [each.tool_def for each in self._listed.values()]
                if definitions != self._definitions:
                    named = [(name, (name, each.tool_def)) for name, each in self._listed.items()]
                    self.tools = built = self._entry.build(self._label, named, self._bridge)
                    self._definitions, self.left_out = definitions, built.left_out
            except (Exception, SystemExit) as error:
                cause = describe_error(error)
                logging.getLogger("minimal_agent").warning(
                    "%s is left out of this run: %s", self._label, cause
                )
                self.left_out = [LeftOut(self._label, cause, self._entry.required)]
                self._has_failed, self._current, self._listed = True, None, {}
                self.tools, self._definitions = (), None

    async def instructions(self) -> list[str]:
        if self._entered is None:
            await self.refresh()
        if self._entered is None or self._current is None or not self.tools:
            return []
        try:
            found = await self._current.get_instructions(self._entered.context) or []
        except Exception as error:
            log_error(f"The instructions of {self._label} are left out.", error)
            return []
        parts = found if isinstance(found, Sequence) and not isinstance(found, str) else [found]
        return [each if isinstance(each, str) else each.content for each in parts]

    async def leave(self) -> None:
        entered = self._entered
        self._entered, self._current, self._listed, self._has_failed = None, None, {}, False
        if entered:
            await entered.leave()

    async def _list(self) -> None:
        if self._toolset is None:
            self._toolset = await asyncio.to_thread(self._make)
        if self._entered is None:
            # The model is a placeholder: a real one would let a tool spend outside the budget and the record.
            context = RunContext(
                deps=await self._deps(), model=_NoModel(), usage=RunUsage(), conversation_id=self._session.id
            )
            self._entered = Entered(self._label, self._toolset, context)
        entered = self._entered
        self._current = await entered.next_step()
        self._listed = await self._current.get_tools(entered.context)

    def _bridge(self, item: tuple[str, ToolDefinition], name: str, read_only: bool) -> AnyTool:
        own_name, definition = item
        if definition.kind == "external":
            raise ValueError("it is an external tool, which has no code to run.")
        asks = not read_only or definition.kind == "unapproved"

        async def call(ctx: ToolContext, /, **arguments: Any) -> object:
            try:
                return await self._call(own_name, arguments, ctx, approved=asks)
            except exceptions.ApprovalRequired:
                if asks:
                    raise ToolError("it was approved, and still asks for approval.") from None
            # A copy keeps the tool's origin, which an answer that was given before a restart goes by.
            asking = copy(tool)
            asking.is_read_only = False
            guarded = GuardedCall(asking, asking.parse_arguments(arguments), ctx, True, arguments)
            if reason := await refusal(guarded, ctx.session.guards):
                raise ToolError(f"permission denied: {reason}")
            return await self._call(own_name, arguments, ctx, approved=True)

        description, schema = definition.description or "", definition.parameters_json_schema
        tool = tool_from_schema(name, description, schema, call, read_only=not asks, needs_permission=asks)
        return tool

    async def _call(
        self, name: str, arguments: dict[str, Any], ctx: ToolContext, *, approved: bool
    ) -> object:
        if self._entered is None:  # a sub-agent in the background may outlast the run
            await self.refresh()
        tool = self._listed.get(name)
        if tool is None or self._entered is None or self._current is None:
            raise ToolError(f"{name} is not available now.")
        context = replace(
            self._entered.context,
            tool_name=name,
            tool_call_id=ctx.tool_call_id,
            tool_call_approved=approved,
            max_retries=tool.max_retries,
        )
        try:
            values = tool.args_validator.validate_python(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise Retry(f"invalid arguments: {'; '.join(problems)}") from None
        try:
            if tool.args_validator_func:
                await resolved(tool.args_validator_func(context, **values))
            return _result(await self._current.call_tool(name, values, context, tool))
        except exceptions.ModelRetry as error:
            raise Retry(error.message) from None
        except exceptions.ToolFailed as error:
            raise ToolError(str(error)) from None
        except exceptions.CallDeferred:
            raise OutcomeUnknown("the tool deferred its result, which cannot be delivered here.") from None


class _NoModel(TestModel):
    def prepare_request(self, *args: Any, **kwargs: Any) -> Any:
        raise ToolError("this tool calls pydantic-ai's ctx.model, which is not available here.")


def _result(value: Any) -> Any:
    """Without a `ToolReturn`'s metadata, which is not for the model."""
    if isinstance(value, ToolReturn):
        return _result([value.return_value, value.content] if value.content else value.return_value)
    if isinstance(value, BinaryContent):
        return ImagePart.from_bytes(value.data, value.media_type) if value.is_image else value.data
    if isinstance(value, dict):
        return {key: _result(each) for key, each in value.items()}
    return [_result(each) for each in value] if isinstance(value, list | tuple) else value
