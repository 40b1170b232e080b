"""Making a request from the conversation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._model.repair import Repairer, repair
from ..._values.messages import Message, Role
from ..._values.projections import Projection, apply_projections
from ..._values.provider import LLMTool, ModelRequest
from ...errors import ConfigError
from ..tools.catalog import Catalog
from .model_options import request_settings

if TYPE_CHECKING:
    from .run import Run

WRAP_UP = "You have no more turns. Call no tools. Say what you did, what you found and what is left."


class Assembler:
    """One run's."""

    def __init__(self, run: "Run", catalog: Catalog, projections: Sequence[Projection]) -> None:
        self._run, self._catalog, self._repairer = run, catalog, run.scope.log.memo(Repairer)
        self._protective = tuple(each for each in projections if getattr(each, "protective", False))
        self._ordinary = tuple(each for each in projections if each not in self._protective)
        self._inherited = tuple(run.call_host.protective_projections()[len(self._protective) :])
        """The protective projections of the runs that this one works for."""
        self._with_output: Sequence[LLMTool] = ()
        """Kept, since an encoder knows a list of tools by its identity."""
        self.unprotected: list[Message] = []
        """The latest request's messages as middleware sees them: before the protective projections."""

    async def assemble(self, wrap_up: bool = False) -> ModelRequest:
        """The next request, ready to send. With `wrap_up`, it asks for a last reply with no tool calls."""
        run, options, output = self._run, self._run.options, self._run.inputs.output
        await self._catalog.refresh()
        tools = own_tools = self._catalog.offered
        if output:
            if (offered := output.tools(own_tools)) != self._with_output:
                self._with_output = offered
            tools = self._with_output
        messages = await self._projected(tools)
        if run.context._restore_notes(messages):
            messages = await self._projected(tools)
        self.unprotected = messages
        messages = await apply_projections(self._protective, self.unprotected, tools)
        if self._inherited:
            own, messages = messages, await apply_projections(self._inherited, messages, tools)
            if messages != own:
                run.inputs.place()  # dropped, since a replay could not assemble this request
        _require_content(messages)
        settings = request_settings(run, tools)
        if output and not output.uses_format(own_tools) and settings.get("tool_choice") == "none":
            settings["tool_choice"] = {"type": "function", "function": {"name": output.tool_name}}
        if wrap_up:
            closing = Message(role=Role.USER, content=WRAP_UP)
            messages, self.unprotected = [*messages, closing], [*self.unprotected, closing]
            # The tools stay listed, so that the prefix stays cached and earlier calls stay legal.
            settings["tool_choice"] = "none" if tools or settings.get("provider_tools") else None
        if output and output.uses_format(own_tools):
            settings["response_format"] = output.response_format()
        reasoning = run.spec.reasoning if run.llm is run.spec.llm else None
        await self._repairer.prepare(messages)
        return run.llm.request(self._repairer.repair(messages), settings, reasoning, stream=options.stream)

    async def _projected(self, tools: Sequence[LLMTool]) -> list[Message]:
        messages = await self._run.context.assemble()
        if output := self._run.inputs.output:
            messages = output.noted(messages, self._catalog.offered)
        return await apply_projections(self._ordinary, messages, tools) if self._ordinary else messages

    async def make_sendable(self, request: ModelRequest) -> ModelRequest:
        """Protect and repair a request that middleware has changed."""
        protective = [*self._protective, *self._inherited]
        messages = repair(await apply_projections(protective, list(request.messages), request.tools))
        _require_content(messages)
        return request.replace(messages=messages)


def _require_content(messages: list[Message]) -> None:
    if not messages or messages[-1].role is Role.SYSTEM:
        raise ConfigError("There is nothing to send. Add a user message to the context before the run.")
