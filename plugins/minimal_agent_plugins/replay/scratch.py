"""Running an agent in a folder that is thrown away, with the settings and the trust of its own project."""

from copy import copy
from pathlib import Path
from typing import Any

from attrs import evolve

from minimal_agent import Agent, Handoff, SessionManager
from minimal_agent.config import Config
from minimal_agent.plugins import Runtime
from minimal_agent.session import DEFAULT_DIR, Store
from minimal_agent_plugins.permissions.api import ScratchWorkspace


def scratch_agent(agent: Agent, workspace: Path, project: Path) -> Agent:
    """A copy that works in `workspace`, and keeps its sessions with the project's. It blocks.

    The copy has components of its own: close it after use.
    """
    moved = _Mover(workspace, project).agent(agent)
    moved.session_manager = SessionManager(base_dir=project / DEFAULT_DIR)
    return moved


class _Mover:
    """Copies an agent, with the tools and the other agents that would still lead to the real workspace."""

    def __init__(self, workspace: Path, project: Path) -> None:
        self._workspace, self._project = workspace, project
        self._real = {project}
        self._moved: dict[int, Agent] = {}

    def agent(self, agent: Agent) -> Agent:
        if id(agent) in self._moved:  # two agents may hand over to each other
            return self._moved[id(agent)]
        if is_first := not self._moved:
            self._real.add(agent.workspace_root or self._project)
        moved = self._moved[id(agent)] = copy(agent)
        if is_first or agent.spec.configured:  # any other works under its caller's plugins
            moved.runtime = self._runtime(agent.runtime)
        moved.spec = evolve(
            agent.spec,
            runtime=moved.runtime,
            configured=is_first or agent.spec.configured,
            workspace_root=self._workspace if is_first else self._folder(agent.workspace_root),
            tools=tuple(map(self._tool, agent.spec.tools)),
            handoffs=[],
        )
        moved.handoffs = [self._handoff(each) for each in agent.handoffs]
        return moved

    def _runtime(self, runtime: Runtime) -> Runtime:
        config = runtime.config
        if config.workspace == self._workspace:  # made for the scratch folder, which has no settings
            files = Config.load(self._project, agent=config.agent).layers
            given = [layer for layer in config.layers if layer.name == "flags"]
            config = Config([*files, *given], self._project, config.agent)
        services = {**(runtime.overrides or {}), ScratchWorkspace: ScratchWorkspace(self._workspace)}
        if getattr(services.get(Store), "in_memory", False):
            del services[Store]
        return Runtime(runtime.plugins.selection, config, services)

    def _folder(self, folder: Path | str | None) -> Path | None:
        if folder is None:
            return None
        return self._workspace if Path(folder).resolve() in self._real else Path(folder)

    def _tool(self, tool: Any) -> Any:
        changes = {}
        for name, value in getattr(tool, "__dict__", {}).items():
            if name == "workspace_root" and value and self._folder(value) == self._workspace:
                changes[name] = self._workspace
            elif isinstance(value, Agent):
                changes[name] = self.agent(value)  # type: ignore[assignment]
        if changes:
            tool = copy(tool)
            vars(tool).update(changes)
        return tool

    def _handoff(self, target: Agent | Handoff) -> Agent | Handoff:
        if isinstance(target, Agent):
            return self.agent(target)
        return evolve(target, agent=self.agent(target.agent)) if isinstance(target.agent, Agent) else target
