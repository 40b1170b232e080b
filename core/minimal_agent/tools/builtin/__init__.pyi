from minimal_agent_plugins.files.glob import Glob, GlobInput
from minimal_agent_plugins.files.grep import Grep, GrepInput
from minimal_agent_plugins.files.read import ReadFile, ReadFileInput
from minimal_agent_plugins.files.write import EditFile, EditFileInput, WriteFile, WriteFileInput
from minimal_agent_plugins.shell.tool import RunShell, RunShellInput
from minimal_agent_plugins.skills.tool import SkillInput, SkillTool
from minimal_agent_plugins.subagents.tool import SpawnAgents, SpawnAgentsInput, SubAgentSpec
from minimal_agent_plugins.web.tools import (
    WebExtract,
    WebExtractInput,
    WebFetch,
    WebFetchInput,
    WebSearch,
    WebSearchInput,
)

__all__ = [
    "EditFile",
    "EditFileInput",
    "Glob",
    "GlobInput",
    "Grep",
    "GrepInput",
    "ReadFile",
    "ReadFileInput",
    "RunShell",
    "RunShellInput",
    "SkillInput",
    "SkillTool",
    "SpawnAgents",
    "SpawnAgentsInput",
    "SubAgentSpec",
    "WebExtract",
    "WebExtractInput",
    "WebFetch",
    "WebFetchInput",
    "WebSearch",
    "WebSearchInput",
    "WriteFile",
    "WriteFileInput",
]
