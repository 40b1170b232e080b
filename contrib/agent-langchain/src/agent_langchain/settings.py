"""The [langchain] table, and its tools."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field

from minimal_agent.config import Config
from minimal_agent.tools import AnyTool, BridgeSource, ImportedEntry


class LangChainEntry(ImportedEntry):
    inject: dict[str, Any] = Field(default={}, description="The values of injected arguments, by name")
    config: dict[str, Any] = Field(default={}, description="The RunnableConfig of each call")


class LangChainConfig(BaseModel):
    needs_trust: ClassVar[bool] = True  # an entry runs the code that it names

    tools: dict[str, LangChainEntry] = Field(default={}, description="Tools and toolkits, each under a name")


class LangChainTools(BridgeSource[LangChainEntry]):
    def __init__(self, config: LangChainConfig, settings: Config) -> None:
        super().__init__("langchain.tools", config.tools, settings)

    def load(self, label: str, entry: LangChainEntry) -> list[AnyTool]:
        from .tools import Extras, bridge

        return bridge(label, [entry.load()], entry, Extras(entry.inject, entry.config))
