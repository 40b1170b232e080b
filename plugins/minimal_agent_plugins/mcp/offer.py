"""The tool that manages servers is loaded only where the settings allow it."""

from collections.abc import Sequence

from minimal_agent.agent import AgentSpec
from minimal_agent.config import Current
from minimal_agent.session import Questions
from minimal_agent.tools import AnyTool, ToolSource

from .config import McpConfig
from .servers import Servers


class ManageTools(ToolSource):
    def __init__(self, config: McpConfig, current: Current, servers: Servers, questions: Questions) -> None:
        self._tools: list[AnyTool] = []
        if config.manage:
            from .manage import Manage

            self._tools = [Manage(current, servers, questions)]

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return self._tools
