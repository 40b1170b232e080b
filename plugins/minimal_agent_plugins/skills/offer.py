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
        self._shelves: WeakKeyDictionary[AgentSpec, _Shelf] = WeakKeyDictionary()

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        tool = self.tool(agent)
        return [tool] if tool.skills and not any(isinstance(own, SkillTool) for own in agent.tools) else []

    def tool(self, agent: AgentSpec) -> SkillTool:
        shelf = self._shelves.get(agent)
        if shelf is None:
            scan = _Scan(agent.workspace_root, self._packaged) if agent.enable_skills else _Scan(None, [])
            shelf = self._shelves[agent] = _Shelf(Loader("skills", scan, _note))
        skills = self._current.get(shelf.loader)
        if shelf.tool is None or shelf.skills is not skills:
            shelf.skills, shelf.tool = skills, SkillTool(skills)
        return shelf.tool


class _Shelf:
    """One agent's skills as last loaded, and the tool that offers them."""

    def __init__(self, loader: Loader[list[Skill]]) -> None:
        self.loader = loader
        self.skills: list[Skill] | None = None
        self.tool: SkillTool | None = None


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
