from minimal_agent.context import ContextSource, Placement
from minimal_agent_plugins.skills.tool import SkillsContextSource
from minimal_agent_plugins.workspace.files import AgentsMdSource, DirectoryTreeSource, WorkspaceSource
from minimal_agent_plugins.workspace.git import GitStatusSource

__all__ = [
    "AgentsMdSource",
    "ContextSource",
    "DirectoryTreeSource",
    "GitStatusSource",
    "Placement",
    "SkillsContextSource",
    "WorkspaceSource",
]
