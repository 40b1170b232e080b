"""spawn_agents."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve
from pydantic import ConfigDict, Field

from minimal_agent import LLM, Agent, BaseTool, Role, ToolContext
from minimal_agent.agent import AgentSpec
from minimal_agent.llm import Models
from minimal_agent.plugins import off_loop
from minimal_agent.tools import AnyTool, Catalog, ToolError, ToolInput, describe_failure

PROMPT = """\
Another agent gave you one task. Do it with your tools, and stay within it.
Don't commit, or discard changes that you did not make, unless the task says so.
Your last message is all that the other agent will see, so put the whole result there: be brief, name \
files by their path, and say what you could not do.\
"""


class SubAgentSpec(ToolInput):
    """One task for a sub-agent."""

    # The model does not need the docstring.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("description", None))

    task: str = Field(min_length=1, description="The whole task: the sub-agent sees nothing else")
    tools: list[str] | None = Field(None, description="Its tools, by name. Default: all")
    max_turns: int = Field(50, ge=1, le=200)


class SpawnAgentsInput(ToolInput):
    """Run independent tasks in sub-agents, side by side, and get each one's answer."""

    agents: list[SubAgentSpec] = Field(min_length=1, max_length=10)


class SpawnAgents(BaseTool[SpawnAgentsInput, str]):
    """`spawn_agents`: runs independent tasks in sub-agents, side by side."""

    name = "spawn_agents"
    input_schema = SpawnAgentsInput
    category = "delegation"
    is_resumable = True

    def __init__(
        self,
        llm: LLM | None = None,
        available_tools: Mapping[str, AnyTool] | None = None,
        workspace_root: Path | str | None = None,
    ) -> None:
        """What is not given is the calling agent's."""
        self.llm = llm
        self.available_tools = available_tools
        self.workspace_root = workspace_root

    async def invoke(
        self,
        args: SpawnAgentsInput,
        ctx: ToolContext,
        *,
        parent: AgentSpec | None = None,
        models: Models | None = None,
        catalog: Catalog | None = None,
    ) -> str:
        pool = self.available_tools
        if pool is None:
            pool = catalog.inheritable if catalog else {}
        pool = {
            name: tool
            for name, tool in pool.items()
            if not isinstance(tool, SpawnAgents) and tool.category != "handoff"
        }
        if parent and models and models.current is not parent.llm:
            parent = evolve(parent, llm=models.current, reasoning=None)
        async with asyncio.TaskGroup() as group:
            answers = [
                group.create_task(self._answer(str(key), spec, pool, parent, ctx))
                for key, spec in enumerate(args.agents)
            ]
        return "\n\n".join(
            f"[Sub-agent {number}: {spec.task}]\n{answer.result()}"
            for number, (spec, answer) in enumerate(zip(args.agents, answers, strict=True), 1)
        )

    async def _answer(
        self,
        key: str,
        spec: SubAgentSpec,
        pool: Mapping[str, AnyTool],
        parent: AgentSpec | None,
        ctx: ToolContext,
    ) -> str:
        try:
            with ctx.session.spawn(
                spawned_by=self.name, task=spec.task, tool_call_id=ctx.tool_call_id, key=key
            ) as child:
                agent = await off_loop(self._agent, spec, pool, parent, ctx)
                await agent.llm.prepare()
                context = agent.new_context(child)
                # After a crash it may have begun, or even answered.
                last = child.view.transcript[-1] if child.view.transcript else None
                if last and last.role is Role.ASSISTANT and not last.tool_calls:
                    return last.text
                result = await agent.ask(
                    None if last else spec.task, session=context, permission_callback=ctx.permission_callback
                )
        except Exception as error:
            return f"ERROR: {describe_failure(self, error, ctx)}"
        notes = [] if result.status == "completed" else [f"(Unfinished. {result.reason or result.status})"]
        if missing := sorted(set(spec.tools or ()) - {tool.name for tool in agent.tools}):
            notes.append(f"(It did not have these tools: {', '.join(missing)}.)")
        return "\n".join(filter(None, [result.text, *notes])) or "(no answer)"

    def _agent(
        self, spec: SubAgentSpec, pool: Mapping[str, AnyTool], parent: AgentSpec | None, ctx: ToolContext
    ) -> Agent:
        llm = self.llm or (parent.llm if parent else None)
        if llm is None:
            raise ToolError("there is no model for the sub-agent. Pass llm= to SpawnAgents.")
        wants_skills = spec.tools is None or "skill" in spec.tools
        names = set(pool if spec.tools is None else spec.tools)
        if "run_shell" in names:
            names.add("shell_job")  # it reads the rest of a command's output
        return Agent(
            llm,
            [tool for name, tool in pool.items() if name in names],
            prompt=None if llm.profile else PROMPT,
            reasoning=parent.reasoning if parent and llm is parent.llm else None,
            name=parent.name if parent else "default",
            max_turns=spec.max_turns,
            workspace_root=self.workspace_root or ctx.session.workspace_root,
            enable_skills=bool(parent and parent.enable_skills and wants_skills),
        )
