"""The two ways to give an agent llm's tools: a table in the settings, and a plugin made in code."""

import asyncio
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from minimal_agent import hookimpl
from minimal_agent.agent import AgentSpec
from minimal_agent.config import Config
from minimal_agent.plugins import Tools
from minimal_agent.tools import AnyTool, BridgeEntry, LeftOut, ToolSource

from .thread import ToolboxThread

LOAD_SECONDS = 60


class LlmEntry(BridgeEntry):
    name: str | None = Field(default=None, description="As `llm tools` lists it, if not the entry's own name")
    arguments: dict[str, Any] = Field(default={}, description="The keywords for a toolbox's constructor")


class LlmToolsConfig(BaseModel):
    needs_trust: ClassVar[bool] = True

    tools: dict[str, LlmEntry] = Field(default={}, description="Tools and toolboxes of installed llm plugins")


class LlmTools(ToolSource):
    """One session's. A toolbox holds state, such as an interpreter's variables, so no two share one."""

    wait_seconds = None  # each entry has its own limit

    def __init__(self, wanted: Sequence[tuple[str, object, LlmEntry]]) -> None:
        """Each is a label for warnings, a tool or its name, and the choices for it."""
        self._waiting = list(wanted)
        self._tools: list[AnyTool] = []
        self._lost: list[LeftOut] = []
        self._threads: list[ToolboxThread] = []
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, *_: object) -> None:
        for thread in self._threads:
            thread.stop()

    async def refresh(self) -> None:
        async with self._lock:
            while self._waiting:
                label, tool, entry = self._waiting[0]
                try:
                    async with asyncio.timeout(LOAD_SECONDS):
                        loaded = await self._load(label, tool, entry)
                    # This leaves out a name that an earlier entry has, with a warning. All have been scanned.
                    named = [(each.name, each) for each in (*self._tools, *loaded)]
                    merger = BridgeEntry(allow_flagged=["*"], required=entry.required)
                    self._tools = merged = merger.build(label, named, lambda each, *_: each)
                    self._lost += [*getattr(loaded, "left_out", ()), *merged.left_out]
                except Exception as error:
                    self._lost.append(entry.failed(label, error))
                del self._waiting[0]

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return self._tools

    def left_out(self) -> Sequence[LeftOut]:
        return self._lost

    async def _load(self, label: str, tool: object, entry: LlmEntry) -> Sequence[AnyTool]:
        await asyncio.to_thread(import_module, "llm")
        from .bridged import function_tools, toolbox_tools
        from .installed import find

        found = await asyncio.to_thread(find, tool, entry.arguments)
        if not isinstance(found, type):
            return function_tools(label, found, entry)
        self._threads.append(ToolboxThread())
        return await toolbox_tools(label, found, entry.arguments, entry, self._threads[-1])


class ConfiguredTools(LlmTools):
    def __init__(self, config: LlmToolsConfig, settings: Config) -> None:
        super().__init__(
            [(f"[llm-tools.tools.{key}]", entry.name or key, entry) for key, entry in config.tools.items()]
        )
        self._lost += BridgeEntry.not_trusted(settings, "llm-tools.tools")


class LlmPlugin:
    def __init__(self, name: str, source: type[LlmTools]) -> None:
        self.name = name
        self._source = source

    @hookimpl
    def register_tools(self) -> Tools:
        return [self._source]


def from_llm(
    tool: object,
    *,
    arguments: Mapping[str, Any] | None = None,
    read_only: bool | Sequence[str] = False,
    include: Sequence[str] = ("*",),
    exclude: Sequence[str] = (),
    allow_flagged: Sequence[str] = (),
    prefix: str = "",
    required: bool = False,
) -> LlmPlugin:
    """A plugin, for `Agent(plugins=[...])`, with one tool or toolbox of llm's.

    `tool` is its name in `llm tools`, a `Toolbox` class, an `llm.Tool` or a function.
    `arguments` go to a toolbox's constructor, in each session.
    """
    from .installed import find

    choices = {
        "read_only": read_only,
        "include": include,
        "exclude": exclude,
        "allow_flagged": allow_flagged,
        "prefix": prefix,
        "required": required,
    }
    entry = LlmEntry.model_validate({**choices, "arguments": arguments or {}})
    found = find(tool, entry.arguments)
    # A toolbox and a function may differ only in case, as QuickJS and quickjs do.
    own_name = f"{found.__name__}-toolbox" if isinstance(found, type) else found.name
    name = f"llm-{prefix}{own_name}".lower()

    class GivenTools(LlmTools):
        def __init__(self) -> None:
            super().__init__([(name, found, entry)])

    return LlmPlugin(name, GivenTools)
