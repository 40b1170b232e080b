"""Which tools are shown, and which call `invoke_action` stands for."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from minimal_agent.config import ADD
from minimal_agent.llm import ToolCall
from minimal_agent.tools import AnyTool

from .api import Advertiser, real_call
from .tools import DescribeAction, InvokeAction, ListActions, SearchActions


class ActionsConfig(BaseModel):
    model_config = ConfigDict(defer_build=True)

    max_tools: NonNegativeInt = 40
    core: Annotated[list[str], ADD] = Field(default_factory=list)


class Actions(Advertiser):
    lifetime = "process"
    stand_ins = (ListActions(), SearchActions(), DescribeAction(), InvokeAction())

    def __init__(self, config: ActionsConfig) -> None:
        self._max_tools = config.max_tools
        self._core = [pattern.strip().lower() for pattern in config.core]

    def pick(self, visible: Sequence[AnyTool]) -> Sequence[AnyTool] | None:
        if len(visible) <= self._max_tools:
            return None
        core = {tool.name for tool in islice(filter(_is_built_in, visible), self._max_tools)}
        return [
            tool
            for tool in visible
            if tool.name in core or any(fnmatchcase(tool.name.lower(), each) for each in self._core)
        ]

    def resolve(self, call: ToolCall) -> ToolCall:
        return real_call(call)


def _is_built_in(tool: AnyTool) -> bool:
    module = getattr(getattr(tool, "function", type(tool)), "__module__", None) or ""
    return not tool.server and module.startswith("minimal_agent_plugins.")
