"""The tools are loaded only once they are offered."""

from collections.abc import Sequence

from minimal_agent.agent import AgentSpec
from minimal_agent.tools import AnyTool, ToolSource

from .config import NamedViews


class PresentTools(ToolSource):
    lifetime = "process"

    def __init__(self, views: NamedViews) -> None:
        self._views = views

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        if self._views.get() is None:
            return ()
        from .tools import TOOLS

        return TOOLS
