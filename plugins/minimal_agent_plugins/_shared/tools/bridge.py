"""What bridges to other frameworks' tools have in common: their settings, and containing what is broken."""

import asyncio
import inspect
import pkgutil
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator

from minimal_agent import ConfigError
from minimal_agent.agent import AgentSpec
from minimal_agent.config import Config
from minimal_agent.errors import describe_error, suggestion
from minimal_agent.plugins import in_own_thread
from minimal_agent.tools import AnyTool, LeftOut, ToolError, ToolSource

from ..log import log
from ..threat_scan import scan_definition

Item = TypeVar("Item")
Entry = TypeVar("Entry")


class Built(list[AnyTool]):
    """An entry's tools, which know what was left out of them."""

    left_out: Sequence[LeftOut] = ()


class BridgeEntry(BaseModel, extra="forbid"):
    """The keys that each bridge takes for a set of tools. Names are the tools' own, and may have a `*`."""

    read_only: list[str] = Field(default=[], description="The tools that change nothing, and so do not ask")
    include: list[str] = Field(default=["*"], description="The tools to offer")
    exclude: list[str] = Field(default=[], description="The tools to leave out")
    allow_flagged: list[str] = Field(default=[], description="The tools to offer despite the threat scan")
    prefix: str = Field(default="", description="Put before each tool's name")
    required: bool = Field(default=False, description="Whether a run fails if any of its tools is left out")

    @staticmethod
    def not_trusted(settings: Config | None, table: str) -> list[LeftOut]:
        """The entries under `table`, such as "langchain.tools", that are skipped for want of trust."""
        found = []
        for layer in settings.layers if settings else ():
            entries: Any = {} if layer.trusted else layer.values
            for key in table.split("."):
                entries = entries.get(key) if isinstance(entries, Mapping) else None
            for name, entry in entries.items() if isinstance(entries, Mapping) else ():
                reason = f"{layer.name} is not trusted. Read it, then run: minimal-agent trust"
                required = isinstance(entry, Mapping) and bool(entry.get("required"))
                found.append(LeftOut(f"[{table}.{name}]", reason, required))
        return found

    def failed(self, what: str, error: BaseException) -> LeftOut:
        """Warn that the entry, or one of its tools, is left out. Return this from the source's `left_out`."""
        return _left_out(what, error, self.required)

    @field_validator("read_only", "include", "exclude", "allow_flagged", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if isinstance(value, bool):
            return ["*"] if value else []
        return [value] if isinstance(value, str) else value

    def build(
        self, label: str, items: Iterable[tuple[str, Item]], make: Callable[[Item, str, bool], AnyTool]
    ) -> Built:
        """Call `make(item, name, read_only)` for each chosen item. `items` pairs each with its own name.

        One that is broken, fails the threat scan or has a taken name is left out, with a warning that
        starts with `label`. A name that matches nothing raises `ConfigError` if it is in `exclude`, or in
        the `include` of a required entry.
        """
        named = list(items)
        for key in ("read_only", "include", "exclude", "allow_flagged"):
            for pattern in getattr(self, key):
                if pattern != "*" and not any(fnmatchcase(name, pattern) for name, _ in named):
                    hint = suggestion(pattern, (name for name, _ in named))
                    problem = f"{key} names {pattern!r}, which is none of its tools. {hint}"
                    if key == "exclude" or (key == "include" and self.required):
                        raise ConfigError(problem)
                    log.warning("%s: %s", label, problem)
        made, lost = [], []
        for name, item in named:
            if _matches(name, self.include) and not _matches(name, self.exclude):
                try:
                    tool = make(item, self.prefix + name, _matches(name, self.read_only))
                    if not _matches(name, self.allow_flagged):
                        _refuse_flagged(tool)
                    made.append(tool)
                except Exception as error:
                    lost.append(self.failed(f"{label}: the tool {name!r}", error))
        tools: dict[str, AnyTool] = {}
        lost += _add(tools, made, label, self.required)
        built = Built(tools.values())
        built.left_out = lost
        return built


class ImportedEntry(BridgeEntry):
    """A set of tools that the settings name by where it is imported from."""

    object: str = Field(description="What to import, as module:name. A class or a function is called")
    arguments: dict[str, Any] = Field(default={}, description="The keywords for that call")

    def load(self, is_ready: Callable[[Any], bool] = lambda _: False) -> Any:
        """Import it, and call a class or a function unless it `is_ready`. This runs the package's code."""
        found = pkgutil.resolve_name(self.object.strip())
        is_maker = inspect.isclass(found) or inspect.isroutine(found)
        if is_maker and not is_ready(found):
            return found(**self.arguments)
        if self.arguments:
            raise ValueError(f"{self.object} is already made, so it takes no arguments")
        return found


class BridgeSource(ToolSource, Generic[Entry]):
    """The tools of a bridge's table. Each entry loads once, in a thread, before the first model call.

    One that fails is left out with a warning.
    """

    lifetime = "process"

    def __init__(self, table: str, entries: Mapping[str, Entry], settings: Config | None = None) -> None:
        """`table` is where the entries are in the settings, such as "langchain.tools".

        With `settings`, it also reports the entries that are skipped for want of trust.
        """
        self._untrusted = BridgeEntry.not_trusted(settings, table)
        self._lost = [
            LeftOut(f"[{table}.{name}]", "it has not loaded yet", _is_required(entry))
            for name, entry in entries.items()
        ]
        self._table, self._entries = table, entries
        self._tools: Sequence[AnyTool] = ()
        self._loading: Future[Any] | None = None
        self._lock = threading.Lock()

    @abstractmethod
    def load(self, label: str, entry: Entry) -> Sequence[AnyTool]:
        """One entry's tools. It may block. `label` names the entry, for warnings."""

    async def refresh(self) -> None:
        """Load the entries, the first time."""
        if not self._entries:
            return
        with self._lock:
            self._loading = self._loading or in_own_thread(self._load_all)
        if not self._loading.done():
            await asyncio.shield(asyncio.wrap_future(self._loading))  # other sessions wait for it too

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        """Those that have loaded."""
        return self._tools

    def left_out(self) -> Sequence[LeftOut]:
        """The entries and tools that failed, are still loading, or are not trusted."""
        return [*self._untrusted, *self._lost]

    def _load_all(self) -> None:
        lost: list[LeftOut] = []
        tools: dict[str, AnyTool] = {}
        for name, entry in self._entries.items():
            label = f"[{self._table}.{name}]"
            try:
                loaded = self.load(label, entry)
                lost += loaded.left_out if isinstance(loaded, Built) else ()
                lost += _add(tools, loaded, label, _is_required(entry))
            except (Exception, SystemExit) as error:
                lost.append(_left_out(label, error, _is_required(entry)))
        self._tools, self._lost = list(tools.values()), lost


def _is_required(entry: object) -> bool:
    return isinstance(entry, BridgeEntry) and entry.required


def _refuse_flagged(tool: AnyTool) -> None:
    offered = tool.as_llm_tool()
    if kinds := scan_definition(offered.description, offered.parameters):
        raise ConfigError(
            f"its description or schema fails the threat scan ({', '.join(kinds)}). "
            "To use it, list it in allow_flagged."
        )


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _add(tools: dict[str, AnyTool], more: Iterable[AnyTool], label: str, required: bool) -> list[LeftOut]:
    lost = []
    for tool in more:
        vars(tool).setdefault("bridge_entry", label)  # by this, an entry that is down keeps its names
        if tools.setdefault(tool.name, tool) is not tool:
            log.warning(
                "%s: a second tool named %r is left out. Set a prefix to have both.", label, tool.name
            )
            lost.append(LeftOut(f"{label}: a second tool named {tool.name!r}", "its name is taken", required))
    return lost


def _left_out(what: str, error: BaseException, required: bool) -> LeftOut:
    why = describe_error(error)
    if isinstance(error, ValidationError):  # its text quotes the arguments, cut so that a key goes unnoticed
        why = "; ".join(f"{'.'.join(map(str, [error.title, *e['loc']]))}: {e['msg']}" for e in error.errors())
    log.warning("%s is left out: %s", what, ToolError(why))  # which hides credentials
    return LeftOut(what, str(ToolError(why)), required)
