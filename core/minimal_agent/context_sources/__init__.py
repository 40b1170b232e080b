"""Context sources. Those that ship with the product live in plugins, and each is imported on first use."""

from ..internal.lazy import lazy_exports

_HOMES = {
    "..context.sources": "ContextSource Placement",
    "minimal_agent_plugins.skills.tool": "SkillsContextSource",
    "minimal_agent_plugins.workspace.files": "AgentsMdSource DirectoryTreeSource WorkspaceSource",
    "minimal_agent_plugins.workspace.git": "GitStatusSource",
}

__getattr__ = lazy_exports(__name__, _HOMES)
__all__ = sorted(name for names in _HOMES.values() for name in names.split())
