"""The tools that ship with the product. They live in plugins, and each is imported on first use."""

from ...internal.lazy import lazy_exports

_HOMES = {
    "minimal_agent_plugins.files.glob": "Glob GlobInput",
    "minimal_agent_plugins.files.grep": "Grep GrepInput",
    "minimal_agent_plugins.files.read": "ReadFile ReadFileInput",
    "minimal_agent_plugins.files.write": "EditFile EditFileInput WriteFile WriteFileInput",
    "minimal_agent_plugins.shell.tool": "RunShell RunShellInput",
    "minimal_agent_plugins.skills.tool": "SkillInput SkillTool",
    "minimal_agent_plugins.subagents.tool": "SpawnAgents SpawnAgentsInput SubAgentSpec",
    "minimal_agent_plugins.web.tools": (
        "WebExtract WebExtractInput WebFetch WebFetchInput WebSearch WebSearchInput"
    ),
}

__getattr__ = lazy_exports(__name__, _HOMES)
__all__ = sorted(name for names in _HOMES.values() for name in names.split())
