"""Tools as the catalog shows them."""

from weakref import WeakKeyDictionary

from minimal_agent.llm import LLMTool
from minimal_agent.tools import AnyTool
from minimal_agent_plugins._shared.text import shortened

SUMMARY = 200
_schemas: WeakKeyDictionary[AnyTool, LLMTool] = WeakKeyDictionary()


def schema(tool: AnyTool) -> LLMTool:
    if tool not in _schemas:
        _schemas[tool] = tool.as_llm_tool()
    return _schemas[tool]


def line(tool: AnyTool) -> str:
    return f"{tool.name}: {shortened(schema(tool).description, SUMMARY)}"


def group(tool: AnyTool) -> str:
    return tool.server or tool.category or tool.name.partition("_")[0]
