from minimal_agent.context import ContextSource as ContextSource, Placement as Placement
from minimal_agent_plugins.context.workspace.files import (
    AgentsMdSource as AgentsMdSource,
    DirectoryTreeSource as DirectoryTreeSource,
    WorkspaceSource as WorkspaceSource,
)
from minimal_agent_plugins.context.workspace.git import GitStatusSource as GitStatusSource
from minimal_agent_plugins.skills.tool import SkillsContextSource as SkillsContextSource
