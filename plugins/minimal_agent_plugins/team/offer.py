"""An agent has the tools only if it can reach another."""

from collections.abc import Sequence

from minimal_agent.agent import AgentSpec
from minimal_agent.tools import AnyTool, ToolSource

from .roster import Roster


class TeamTools(ToolSource):
    lifetime = "process"

    def __init__(self, roster: Roster) -> None:
        self._tools: list[AnyTool] = []
        if not roster.reachable:
            return
        from .tools import DelegateTask, SendMessage, cancel_task, describe_task, list_tasks

        self._tools = [DelegateTask(roster), list_tasks, describe_task, cancel_task]
        if roster.reachable.keys() - roster.remote.keys():
            self._tools.append(SendMessage(roster))

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return self._tools
