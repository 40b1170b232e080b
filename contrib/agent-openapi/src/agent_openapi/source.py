"""The tools that the settings name."""

from collections.abc import Sequence

from minimal_agent.config import Config
from minimal_agent.tools import AnyTool, BridgeSource

from .config import Api, OpenApiConfig


class OpenApiTools(BridgeSource[Api]):
    def __init__(self, config: OpenApiConfig, settings: Config) -> None:
        super().__init__("openapi.tools", config.tools, settings)

    def load(self, label: str, entry: Api) -> Sequence[AnyTool]:
        from .tools import load_tools

        return load_tools(label, entry)
