"""Tool and agent steps: the ones that are journaled."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, RootModel, model_validator

from minimal_agent import Agent, ConfigError, MinimalAgentError, Role, SessionView, ToolContext
from minimal_agent.agent import AgentSpec
from minimal_agent.errors import suggestion
from minimal_agent.llm import LimitReached, LLMError, Models, OutputValidationError, ToolCall
from minimal_agent.plugins import Runtime, off_loop
from minimal_agent.tools import AnyTool, Catalog, GuardedCall, dispatch, refusal
from minimal_agent_plugins._shared.fencing import unfenced
from minimal_agent_plugins.models.api import output_type

from .format import Pipeline, Step
from .journal import Progress
from .tools import RunPipeline, SavedInput
from .values import as_text, schema_problem

PROMPT = """\
You are one step of a pipeline. Do the task, and stay within it.
Your last message goes to the next step as it is, so put the result there and nothing else.\
"""


class StepFailed(MinimalAgentError):
    def __init__(self, message: str, *, final: bool = False, placed: bool = False) -> None:
        """`final` is for what may not be tried again, and `placed` if the message names its step."""
        super().__init__(message)
        self.final = final
        self.placed = placed


class ParentParts(NamedTuple):
    """Those of the session that started the pipeline."""

    agent: AgentSpec
    catalog: Catalog
    models: Models
    runtime: Runtime


class Effects:
    """Carries out a pipeline's tool and agent steps, each at most once: its `path` survives a restart."""

    def __init__(
        self, session: SessionView, caller: Agent, ctx: ToolContext, catalog: Catalog, parent: ParentParts
    ) -> None:
        """`session` and `catalog` are the pipeline's own, and `caller` is the agent that runs there."""
        self._session = session
        self._caller = caller
        self._callback = ctx.permission_callback
        self._progress = session.state(Progress)
        self._catalog = catalog
        self._parent = parent
        self._identities: dict[str, Agent] = {}

    async def check(self, pipeline: Pipeline) -> None:
        """All that depends on the session, so that a last step's mistake shows before the first runs."""
        await self._catalog.refresh()
        for step in (*pipeline.every("tool"), *pipeline.every("agent")):
            try:
                if step["kind"] == "tool":
                    _check_arguments(self._tool(step["tool"]), step.get("args", {}))
                else:
                    await off_loop(self._agent, step)
            except ConfigError as error:
                raise ConfigError(f"{pipeline.source}: {step['key']}: {error}") from None

    async def admit(self, pipeline: Pipeline, given: Any, path: str) -> None:
        """However it is started, the guards rule on it as on a call of its tool."""
        if path not in self._progress.refusals:
            ctx = ToolContext(self._callback, self._session, f"{self._session.agent_id}:{path}")
            call = GuardedCall(RunPipeline(pipeline), SavedInput.model_construct(input=given), ctx, False)
            self._progress.record(entered=path, refused=await refusal(call, self._session.guards))
        if reason := self._progress.refusals[path]:
            raise StepFailed(f"permission denied: {reason}", final=True)

    async def do(self, step: Step, given: Any, path: str) -> tuple[Any, str]:
        """The step's result, and the text that it was read from."""
        if path not in self._progress.ended:
            try:
                text = await (self._call if step["kind"] == "tool" else self._ask)(step, given, path)
                outcome: dict[str, Any] = {"text": self._session.root.redact(text)}
            except StepFailed as error:
                outcome = {"error": self._session.root.redact(str(error)), "final": error.final}
            self._progress.record(ended=path, **outcome)
            await self._session.flush(durable=True)
        ended = self._progress.ended[path]
        if "error" in ended:
            raise StepFailed(ended["error"], final=ended["final"])
        if not (step.get("json") or step.get("schema")):
            return ended["text"], ended["text"]
        try:
            return json.loads(unfenced(ended["text"])), ended["text"]
        except (ValueError, RecursionError):
            raise StepFailed(f"its result is not JSON: {ended['text'][:200]}") from None

    def _tool(self, name: str) -> AnyTool:
        if name not in (tools := self._catalog.by_name):
            above = self._parent.catalog
            why = name in above.by_name and above.withheld(above.by_name[name])
            raise ConfigError(why or f"there is no tool {name!r} for a step. {suggestion(name, tools)}")
        return tools[name]

    async def _call(self, step: Step, arguments: dict[str, Any], path: str) -> str:
        tool, session = self._tool(step["tool"]), self._session
        statuses: list[str] = []
        if path in self._progress.started and not (tool.is_idempotent or tool.is_resumable):
            raise StepFailed(
                f"outcome unknown: the process stopped while {tool.name} ran. Check its effects.", final=True
            )

        async def before_invoke(tool: AnyTool) -> None:
            if not tool.is_read_only:
                await session.before_side_effect()
                self._progress.record(started=path)
                await session.flush(durable=True)

        call = ToolCall(id=f"{session.agent_id}:{path}", name=tool.name, arguments=arguments)
        result, _ = await dispatch(
            call,
            {tool.name: tool},
            ToolContext(self._callback, session, call.id),
            before_invoke=before_invoke,
            on_status=statuses.append,
        )
        if statuses != ["ok"]:
            raise StepFailed(result.text, final=statuses == ["denied"])
        return result.text

    async def _ask(self, step: Step, task: Any, path: str) -> str:
        output: Any = _model(step["schema"]) if step.get("schema") else None
        task, agent = as_text(task), await off_loop(self._agent, step)
        await agent.llm.prepare()
        with self._session.spawn(
            spawned_by="pipeline", task=self._session.root.redact(task), tool_call_id=path, key=path
        ) as scope:
            context = agent.new_context(scope)
            # After a crash it may have begun, or even answered.
            last = scope.view.transcript[-1] if scope.view.transcript else None
            answered = last and last.role is Role.ASSISTANT and not last.tool_calls
            # A cancelled run keeps the start of its reply, which is no answer.
            whole = all(run["status"] != "cancelled" for _, run in scope.view.history.records("run")[-1:])
            if last and answered and whole:
                with suppress(OutputValidationError):
                    return json.dumps(output_type(output).parse(last.text).root) if output else last.text
            try:
                result = await agent.ask(
                    task if answered or not last else None,
                    session=context,
                    output=output,
                    permission_callback=self._callback,
                )
            except LLMError as error:
                raise StepFailed(str(error)) from error
        if result.status == "limit":
            raise LimitReached(result.reason or "An agent step reached a limit.")
        if result.status != "completed":
            raise StepFailed(result.reason or f"the agent was {result.status}.")
        return json.dumps(result.output.root) if output else result.text

    def _agent(self, step: Step) -> Agent:
        caller = self._caller
        if "as" in step:
            return self._identity(step["as"].lower(), step.get("max_turns"))
        wanted = [self._tool(name) for name in step["tools"]] if "tools" in step else caller.spec.tools
        llm = self._parent.models.named(step["model"]) if "model" in step else caller.llm
        return Agent(
            llm,
            [tool for tool in caller.spec.tools if tool in wanted],
            prompt=None if llm.profile else PROMPT,
            reasoning=caller.spec.reasoning if llm is caller.llm else None,
            context_cls=caller.context_cls,
            max_turns=step.get("max_turns", 10),
            workspace_root=caller.workspace_root,
            enable_skills=caller.spec.enable_skills and "skill" in step.get("tools", ["skill"]),
        )

    def _identity(self, name: str, max_turns: int | None) -> Agent:
        """With the caller's plugins, services and flags. As a child, it passes the caller's guards too."""
        runtime = self._parent.runtime
        if (key := f"{name} {max_turns}") not in self._identities:
            self._identities[key] = Agent.from_config(
                name,
                workspace_root=self._caller.workspace_root or runtime.config.workspace,
                plugins=runtime.plugins.selection.entries,
                config=runtime.config.flags,
                services=runtime.overrides,
                context_cls=self._caller.context_cls,
                max_turns=max_turns or 10,
            )
        return self._identities[key]


def _check_arguments(tool: AnyTool, arguments: Mapping[str, Any]) -> None:
    schema = tool.as_llm_tool().parameters
    known = schema.get("properties", {})
    for name in arguments:
        if known and name not in known and not schema.get("additionalProperties"):
            raise ConfigError(f"args.{name}: {tool.name} has no such argument. {suggestion(name, known)}")
    for name in schema.get("required", ()):
        if name not in arguments:
            raise ConfigError(f"args.{name} is missing, and {tool.name} needs it.")


def _model(schema: Mapping[str, Any]) -> type[BaseModel]:
    class Output(RootModel[Any]):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return dict(schema)

        @model_validator(mode="after")
        def _fits(self) -> "Output":
            if problem := schema_problem(schema, self.root):
                raise ValueError(problem)
            return self

    return Output
