"""Running a task as a named agent, in a child scope of the one that asks."""

from typing import Any

from attrs import asdict, evolve

from minimal_agent import Agent, Role, SessionView
from minimal_agent.agent import AgentSpec
from minimal_agent.config import Config
from minimal_agent.plugins import Runtime, is_base, load_config, off_loop
from minimal_agent.tools import PermissionCallback, ToolError
from minimal_agent_plugins.environment.api import Environment

from .chain import Progress
from .records import STOPPED, Assignment, Outcome, Task


class Members:
    """The kernel passes guards and gates down. This passes down what confines commands and searches."""

    def __init__(self, runtime: Runtime, asker: AgentSpec, session: SessionView) -> None:
        self._runtime = runtime
        self._asker = asker
        self._session = session

    async def run(
        self, task: Task, callback: PermissionCallback | None, progress: Progress
    ) -> Outcome | None:
        """From where a restart left it, if one did. None if it is suspended with its session."""
        with self._session.spawn(
            spawned_by="delegate", task=task.text, tool_call_id=task.call_id, key=task.agent
        ) as scope:
            child = progress.child = scope.view
            agent = await off_loop(self._build, task.agent)
            await agent.llm.prepare()
            context, transcript = agent.new_context(scope), child.transcript
            assignment = child.state(Assignment)
            if assignment.task_id != task.id:
                assignment.record(task_id=task.id, chain=asdict(task.chain), start=len(transcript))
            last = transcript[-1] if len(transcript) > assignment.start else None
            if last and last.role is Role.ASSISTANT and not last.tool_calls:
                ended = child.history.records("run")[-1:]
                if all(record.get("status") in ("completed", "interrupted") for _, record in ended):
                    return "completed", last.text  # it had answered before the restart
                return "interrupted", f"{last.text}\n({STOPPED[1]})"
            progress.touch()
            progress.begun.set()
            try:
                result = await agent.ask(
                    None if last else task.text, session=context, stream=True, permission_callback=callback
                )
            finally:
                await scope.aclose()
        if result.status == "interrupted":
            return None
        return result.status, "\n".join(filter(None, [result.text, result.reason])) or "(no answer)"

    def _build(self, name: str) -> Agent:
        """Blocks."""
        config, selection = self._runtime.config, self._runtime.plugins.selection
        flags = _flags(config)
        without = selection.excluded - selection.protective
        removals = [f"-{each}" for each in sorted(without) if not is_base(each)]
        plugins = [*removals, *selection.objects] or None
        settings = load_config(config.workspace, agent=name, overrides=flags, plugins=plugins)
        has_model = any("llm" in layer.values for layer in settings.layers)
        member = Agent.from_config(
            name,
            workspace_root=config.workspace,
            plugins=plugins,
            config=flags,
            services=self._runtime.overrides,
            llm=None if has_model else self._asker.llm,
            context_cls=self._asker.context_cls,  # so that what it redacts reaches no member's record
        )
        # The settings are the project's, but the session may work elsewhere, as an eval's does.
        member.spec = evolve(member.spec, workspace_root=self._session.workspace_root or config.workspace)
        if _confinement(member.runtime) != _confinement(self._runtime):
            raise ToolError(
                f"{name} has another environment than the agent that asks, which could give it more rights. "
                "The user can give both the same [environment] and [container]."
            )
        return member


def _flags(config: Config) -> dict[str, Any]:
    """The asker's, with the deny rules that only it has."""
    flags = dict(config.flags)
    denied = [
        rule
        for layer in config.layers
        if layer.narrows or layer.name == "flags"
        for key, rules in layer.values.get("permissions", {}).items()
        if key.lower() == "deny" and rules
        for rule in rules
    ]
    if denied:
        flags["permissions"] = {**flags.get("permissions", {}), "deny": denied}
    return flags


def _confinement(runtime: Runtime) -> list[object]:
    service = runtime.container.services.get(Environment)
    tables = [
        (name, layer.values[name], layer.trusted)
        for layer in runtime.config.layers
        for name in ("environment", "container")
        if name in layer.values
    ]
    return [service and service.made_from, *tables]
