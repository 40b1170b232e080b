"""Giving each agent its workspace's skills."""

from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from minimal_agent.agent import AgentSpec
from minimal_agent.config import Config, Current, Loader
from minimal_agent.plugins import PluginSet, ResourceFolder, resource_folders
from minimal_agent.tools import AnyTool, ToolSource
from minimal_agent_plugins.environment.api import ReadableFolders

from .discovery import Skills, discover_skills
from .format import Skill
from .tool import SkillsContextSource, SkillTool


class SkillLibrary(ToolSource):
    """Scans once for each agent, and again at a reload."""

    lifetime = "process"

    def __init__(self, current: Current, plugins: PluginSet) -> None:
        self._packaged = resource_folders(plugins)
        self._current = current
        self._loaders: WeakKeyDictionary[AgentSpec, Loader[list[Skill]]] = WeakKeyDictionary()
        self._tools: WeakKeyDictionary[AgentSpec, tuple[list[Skill], SkillTool]] = WeakKeyDictionary()

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        tool = self.tool(agent)
        return [tool] if tool.skills and not any(isinstance(own, SkillTool) for own in agent.tools) else []

    def tool(self, agent: AgentSpec) -> SkillTool:
        if agent not in self._loaders:
            scan = _Scan(agent.workspace_root, self._packaged) if agent.enable_skills else _Scan(None, [])
            self._loaders[agent] = Loader("skills", scan, _note)
        skills = self._current.get(self._loaders[agent])
        if agent not in self._tools or self._tools[agent][0] is not skills:
            self._tools[agent] = skills, SkillTool(skills)
        return self._tools[agent][1]


class _Scan:
    def __init__(self, workspace: Path | None, packaged: list[ResourceFolder]) -> None:
        self._packaged = packaged
        self._workspace = workspace
        self._last = Skills()

    def __call__(self, config: Config) -> list[Skill]:
        found = discover_skills(self._workspace, self._packaged)
        if found != self._last:
            found.warn()
        self._last = found
        return found.active


def _note(skills: list[Skill]) -> str:
    lines = [f"- {each.name}: {each.description}" for each in skills if each.is_for_model]
    return "\n".join(["The available skills are now:", *lines])


class AvailableSkills(SkillsContextSource):
    def __init__(self, library: SkillLibrary, agent: AgentSpec, readable: ReadableFolders) -> None:
        super().__init__(library.tool(agent).skills.values())
        # From the start, since a resumed session may have loaded a skill already.
        for skill in self.skills:
            readable.add(skill.path.parent)
