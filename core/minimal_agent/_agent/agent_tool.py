"""An agent as another agent's tool."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from .._engine.loop.answers import validators_of
from .._engine.loop.handoff import needs_of_handoffs
from .._engine.tools.base import BaseTool, ToolContext, ToolError
from .._engine.tools.control import UNNAMED, FailRun, tool_name, unmet_needs
from .._model.options import ModelOptions
from .._values.provider import LLMTool
from ..errors import ConfigError, MinimalAgentError, suggestion
from .arguments import AskArguments, run_options
from .output import check_output

if TYPE_CHECKING:
    from .agent import Agent


class AgentToolArguments(TypedDict, total=False):
    """What `as_tool` takes. The last five are `ask`'s, for each of the tool's runs."""

    name: str
    """The agent's, unless given."""
    description: str
    needs_permission: bool
    output: object
    validate: Callable[..., object] | Sequence[Callable[..., object]] | None
    output_retries: int
    max_turns: int | None
    options: ModelOptions | None


class AgentTask(BaseModel):
    model_config = ConfigDict(defer_build=True)

    task: str = Field(min_length=1, description="The whole task: the agent sees nothing else")


class AgentTool(BaseTool[AgentTask, Any]):
    """What `Agent.as_tool` makes."""

    input_schema = AgentTask
    category = "delegation"
    is_resumable = True

    def __init__(self, agent: "Agent", arguments: AgentToolArguments) -> None:
        known = AgentToolArguments.__annotations__
        for unknown in arguments.keys() - known.keys():
            raise ConfigError(f"as_tool takes no {unknown!r}. {suggestion(unknown, known)}")
        given: dict[str, Any] = dict(arguments)
        if not given.get("name") and agent.name == UNNAMED:
            raise ConfigError("The tool needs a name. Pass name= to as_tool, or to the agent.")
        self.name = given.pop("name", None) or tool_name(agent.name)
        self._description = given.pop("description", None) or f"Give {self.name} a task, and get its answer."
        self._asks = bool(given.pop("needs_permission", False))
        self._output = given.pop("output", None)
        self._agent, self._arguments = agent, given
        # So that a mistake shows now, and not to the model.
        options = run_options(given, AskArguments, output=self._output)
        check_output(options)
        self.service_needs = [
            *unmet_needs(agent.spec, validators_of(options)),
            *(need for needs in needs_of_handoffs(agent.spec).values() for need in needs),
        ]

    def as_llm_tool(self) -> LLMTool:
        return super().as_llm_tool().model_copy(update={"description": self._description})

    def needs_permission(self, args: AgentTask) -> bool:
        return self._asks

    async def invoke(self, args: AgentTask, ctx: ToolContext) -> Any:
        with ctx.session.spawn(
            spawned_by=self.name, task=args.task, tool_call_id=ctx.tool_call_id, key=args.task
        ) as child:
            await self._agent.llm.prepare()
            context = self._agent.new_context(child)
            try:
                # With an id, since after a crash it may have begun, or even answered.
                result = await self._agent.ask(
                    args.task, session=context, id="task", output=self._output, **self._arguments
                )
            except Exception as error:
                # The model cannot mend a bug in a prompt function or a validator.
                if isinstance(error, ConfigError) or not isinstance(error, MinimalAgentError | ToolError):
                    raise FailRun(error) from error
                raise
        if result.status != "completed":
            raise ToolError(f"{self.name} did not finish. {result.reason}\n{result.text}".strip())
        return result.text if self._output is None else result.output
