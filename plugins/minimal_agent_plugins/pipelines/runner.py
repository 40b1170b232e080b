"""One run of a pipeline, in a child scope of its own."""

import asyncio
from collections.abc import Mapping

from minimal_agent import Agent, ConfigError, SessionView, ToolContext
from minimal_agent.agent import AgentSpec
from minimal_agent.llm import LimitReached, Models
from minimal_agent.plugins import Runtime, off_loop
from minimal_agent.tools import Catalog

from .effects import Effects, ParentParts, StepFailed
from .flow import Flow
from .format import Pipeline, parse_pipeline
from .journal import PipelinePlan, Progress
from .tools import RunPipeline, cancel_pipeline, tool_name
from .values import as_text


async def execute(
    wanted: PipelinePlan, ctx: ToolContext, *, detached: bool = False, fenced: bool = True
) -> str:
    """The last step's result. The same `ctx.tool_call_id` goes on from where a crash left it.

    Unless it is for a person, a result that may hold external text is `fenced`.
    """
    task = f"Run the pipeline {wanted['files'][0][1]}."
    with ctx.session.spawn(
        spawned_by="pipeline", task=task, tool_call_id=ctx.tool_call_id, key="pipeline"
    ) as scope:
        session = scope.view
        progress = session.state(Progress)
        if not progress.plan:
            progress.record(plan=wanted)
        pipelines = await off_loop(lambda: {f[1]: parse_pipeline(*f) for f in progress.plan["files"]})
        parent = await _parts_of(ctx.session)
        caller = await _caller(parent, session, pipelines)
        name = next(iter(pipelines))

        async def work() -> str:
            catalog = await session.provide(Catalog)
            assert catalog is not None
            effects = Effects(session, caller, ctx, catalog, parent)
            for each in pipelines.values():
                await effects.check(each)
            flow = Flow(pipelines, effects)
            admitted, exposed = "admitted" in progress.plan, "outside" in progress.plan
            try:
                value = await flow.run(name, progress.plan["input"], admitted=admitted, exposed=exposed)
            except StepFailed as error:
                raise StepFailed(f"{pipelines[name].source}: {error}") from None
            if not (text := as_text(value)).strip():
                return "(no result)"
            if exposed or flow.outside.reached(name):
                return flow.outside.fenced(text) if fenced else flow.outside.plain(text)
            return text

        try:
            result = await caller.ask(
                None if session.transcript else task,
                session=caller.new_context(scope),
                permission_callback=ctx.permission_callback,
                work=work,
                detached=detached,
            )
        finally:
            if detached:  # no turn will close it
                await scope.aclose()
    if result.status == "limit":
        raise LimitReached(result.reason or "The pipeline reached a limit.")
    if result.status != "completed":
        raise asyncio.CancelledError
    return result.text


async def _parts_of(session: SessionView) -> ParentParts:
    agent = await session.provide(AgentSpec)
    catalog = await session.provide(Catalog)
    models = await session.provide(Models)
    runtime = await session.provide(Runtime)
    assert agent and catalog and models and runtime
    return ParentParts(agent, catalog, models, runtime)


async def _caller(parent: ParentParts, session: SessionView, pipelines: Mapping[str, Pipeline]) -> Agent:
    """The caller's model and tools, for the steps. It takes no turn itself."""
    await parent.catalog.refresh()
    for name in pipelines:
        tool = parent.catalog.by_name.get(tool_name(name))
        if reason := tool and parent.catalog.withheld(tool):
            raise ConfigError(reason)
    spec, llm = parent.agent, parent.models.current
    inherited = parent.catalog.inheritable.values()
    tools = [tool for tool in inherited if not isinstance(tool, RunPipeline) and tool != cancel_pipeline]
    await llm.prepare()
    return await off_loop(
        lambda: Agent(
            llm,
            tools,
            reasoning=spec.reasoning if llm is spec.llm else None,
            name=spec.name,  # whose caps it spends under
            context_sources=(),
            context_cls=spec.context_cls,
            workspace_root=session.workspace_root,
            enable_skills=spec.enable_skills,
        )
    )
