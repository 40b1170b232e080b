"""The tools are offered once there is a saved pipeline."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from minimal_agent.agent import AgentSpec
from minimal_agent.tools import AnyTool, ToolSource

from .library import Library


class PipelineTools(ToolSource):
    lifetime = "process"

    def __init__(self, library: Library) -> None:
        self._library = library
        self._made: WeakKeyDictionary[AgentSpec, tuple[object, list[AnyTool]]] = WeakKeyDictionary()

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        if not (saved := self._library.of(agent.workspace_root)):
            return ()
        if agent not in self._made or self._made[agent][0] is not saved:
            from .tools import RunPipeline, cancel_pipeline

            self._made[agent] = saved, [*map(RunPipeline, saved.values()), RunPipeline(), cancel_pipeline]
        return self._made[agent][1]
