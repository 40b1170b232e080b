from minimal_agent_plugins._shared.tools.function import FunctionTool as FunctionTool, tool as tool
