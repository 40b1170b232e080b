"""Making a request from the conversation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._model.repair import Repairer, repair
from ..._values import structured
from ..._values.duck import read_as
from ..._values.messages import Message, Role
from ..._values.projections import Projection, apply_projections
from ..._values.provider import ModelRequest
from ...errors import ConfigError
from ..tools.catalog import Catalog

if TYPE_CHECKING:
    from .run import Run

WRAP_UP = "You have no more turns. Call no tools. Say what you did, what you found and what is left."


class Assembler:
    """One run's."""

    def __init__(self, run: "Run", catalog: Catalog, projections: Sequence[Projection]) -> None:
        self._run, self._catalog, self._repairer = run, catalog, Repairer()
        self._protective = tuple(each for each in projections if read_as(Projection, each).protective)
        self._ordinary = tuple(each for each in projections if each not in self._protective)
        self._inherited = tuple(run.call_host.protective_projections()[len(self._protective) :])
        """The protective projections of the runs that this one works for."""
        self.unprotected: list[Message] = []
        """The latest request's messages as middleware sees them: before the protective projections."""

    async def assemble(self, wrap_up: bool = False) -> ModelRequest:
        """The next request, ready to send. With `wrap_up`, it asks for a last reply with no tool calls."""
        run, options = self._run, self._run.options
        await self._catalog.refresh()
        tools = self._catalog.offered
        self.unprotected = await apply_projections(self._ordinary, await run.context.assemble(), tools)
        messages = await apply_projections(self._protective, self.unprotected, tools)
        if self._inherited:
            own, messages = messages, await apply_projections(self._inherited, messages, tools)
            if messages != own:
                run.inputs.place()  # dropped, since a replay could not assemble this request
        _require_content(messages)
        settings: dict[str, Any] = {"tools": tools, "reasoning": options.reasoning, "effort": options.effort}
        if wrap_up:
            closing = Message(role=Role.USER, content=WRAP_UP)
            messages, self.unprotected = [*messages, closing], [*self.unprotected, closing]
            # The tools stay listed, so that the prefix stays cached and earlier calls stay legal.
            settings["tool_choice"] = "none" if tools else None
        if options.output and not tools:
            settings["response_format"] = structured.response_format(options.output)
        reasoning = run.spec.reasoning if run.llm is run.spec.llm else None
        return run.llm.request(self._repairer.repair(messages), settings, reasoning, stream=options.stream)

    async def make_sendable(self, request: ModelRequest) -> ModelRequest:
        """Protect and repair a request that middleware has changed."""
        protective = [*self._protective, *self._inherited]
        messages = repair(await apply_projections(protective, list(request.messages), request.tools))
        _require_content(messages)
        return request.replace(messages=messages)


def _require_content(messages: list[Message]) -> None:
    if not messages or messages[-1].role is Role.SYSTEM:
        raise ConfigError("There is nothing to send. Add a user message to the context before the run.")
