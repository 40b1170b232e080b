from minimal_agent_plugins.skills.tool import SkillInput as SkillInput, SkillTool as SkillTool
from minimal_agent_plugins.tools.files.edit import (
    EditFile as EditFile,
    EditFileInput as EditFileInput,
    EditNotebook as EditNotebook,
    EditNotebookInput as EditNotebookInput,
)
from minimal_agent_plugins.tools.files.glob import Glob as Glob, GlobInput as GlobInput
from minimal_agent_plugins.tools.files.grep import Grep as Grep, GrepInput as GrepInput
from minimal_agent_plugins.tools.files.read import ReadFile as ReadFile, ReadFileInput as ReadFileInput
from minimal_agent_plugins.tools.files.write import (
    WriteFile as WriteFile,
    WriteFileInput as WriteFileInput,
)
from minimal_agent_plugins.tools.shell.job_tool import ShellJob as ShellJob
from minimal_agent_plugins.tools.shell.tool import RunShell as RunShell, RunShellInput as RunShellInput
from minimal_agent_plugins.tools.subagents.tool import (
    SpawnAgents as SpawnAgents,
    SpawnAgentsInput as SpawnAgentsInput,
    SubAgentSpec as SubAgentSpec,
)
from minimal_agent_plugins.tools.web.tools import (
    WebExtract as WebExtract,
    WebExtractInput as WebExtractInput,
    WebFetch as WebFetch,
    WebFetchInput as WebFetchInput,
    WebSearch as WebSearch,
    WebSearchInput as WebSearchInput,
)
