"""Giving each agent its workspace's skills."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from minimal_agent.agent import AgentSpec
from minimal_agent.tools import AnyTool, ToolSource
from minimal_agent_plugins.environment.api import ReadableFolders

from .discovery import discover_skills
from .tool import SkillsContextSource, SkillTool


class SkillLibrary:
    """Scans once for each agent."""

    lifetime = "process"

    def __init__(self) -> None:
        self._tools: WeakKeyDictionary[AgentSpec, SkillTool] = WeakKeyDictionary()

    def tool(self, agent: AgentSpec) -> SkillTool:
        if agent not in self._tools:
            found = (
                discover_skills(agent.workspace_root)
                if agent.enable_skills and agent.workspace_root
                else None
            )
            if found:
                found.warn()
            self._tools[agent] = SkillTool(found.active if found else ())
        return self._tools[agent]


class SkillTools(ToolSource):
    lifetime = "process"

    def __init__(self, library: SkillLibrary) -> None:
        self._library = library

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        tool = self._library.tool(agent)
        return [tool] if tool.skills and not any(isinstance(own, SkillTool) for own in agent.tools) else []


class AvailableSkills(SkillsContextSource):
    def __init__(self, library: SkillLibrary, agent: AgentSpec, readable: ReadableFolders) -> None:
        super().__init__(library.tool(agent).skills.values())
        # From the start, since a resumed session may have loaded a skill already.
        for skill in self.skills:
            readable.add(skill.path.parent)
