"""The model's tools for rules are loaded only where the settings allow them."""

from collections.abc import Sequence

from minimal_agent.agent import AgentSpec
from minimal_agent.tools import AnyTool, ToolSource

from .rules import RuleBook


class RuleTools(ToolSource):
    lifetime = "process"

    def __init__(self, book: RuleBook) -> None:
        self._book = book

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        if not self._book.loaded.settings.model_rules:
            return ()
        from .tools import TOOLS

        return TOOLS
