from minimal_agent.context import ContextSource as ContextSource, Placement as Placement
from minimal_agent_plugins.context.workspace.files import (
    DirectoryTreeSource as DirectoryTreeSource,
    WorkspaceSource as WorkspaceSource,
)
from minimal_agent_plugins.context.workspace.git import GitStatusSource as GitStatusSource
from minimal_agent_plugins.context.workspace.instructions import AgentsMdSource as AgentsMdSource
from minimal_agent_plugins.skills.tool import SkillsContextSource as SkillsContextSource
