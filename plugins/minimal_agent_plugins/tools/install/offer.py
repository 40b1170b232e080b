"""The tool is loaded only where the settings enable it."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel

from minimal_agent.agent import AgentSpec
from minimal_agent.config import NEEDS_TRUST
from minimal_agent.plugins import PluginSet
from minimal_agent.tools import AnyTool, ToolSource


class InstallConfig(BaseModel, defer_build=True):
    enabled: Annotated[bool, NEEDS_TRUST] = False


class InstallTools(ToolSource):
    lifetime = "process"

    def __init__(self, config: InstallConfig, plugins: PluginSet) -> None:
        self._tools: list[AnyTool] = []
        if config.enabled:
            from .tool import Install

            self._tools = [Install(plugins.collect("register_installers"))]

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return self._tools
