"""Whose a tool is, whatever it is called today."""

import hashlib
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from attrs import evolve, field, frozen

from ..._plugins.discovery import Installed

if TYPE_CHECKING:
    from ..._values.provider import LLMTool
    from .base import AnyTool, ToolContext


@frozen
class Origin:
    """The plugin that a tool comes from. A third party's tool has one, and so has a renamed one."""

    plugin: str
    name: str
    """As the plugin declares it."""
    installed: Installed | None = field(default=None, eq=False, repr=False)
    aliases: frozenset[str] = frozenset()
    """What any settings file calls it, even one that is overruled or not trusted."""
    clashed: bool = False
    """Whether a clash gave it its present name, which the operator therefore did not choose."""
    unsettled: bool = False
    """Whether a source that is down, and whose names are not known, may want its name too."""

    @cached_property
    def supplier(self) -> str:
        """The plugin and its package, since another package can take a plugin's name. Empty if it is ours."""
        if self.installed and self.installed.first_party:
            return ""
        package = self.installed and self.installed.entry.dist
        return f"{self.plugin} ({re.sub(r'[-_.]+', '-', package.name).lower()})" if package else self.plugin

    @property
    def prefix(self) -> str:
        """What a clash puts before its name."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", self.plugin) + "_"

    @property
    def unique_name(self) -> str:
        """For when the name with the prefix is taken too."""
        mark = hashlib.sha256(ascii((self.plugin, self.name)).encode()).hexdigest()[:8]
        return f"{self.prefix}{self.name}_{mark}"


def identity(tool: "AnyTool") -> str:
    """What the journal knows a tool by. No rename or clash changes it."""
    origin = origin_of(tool)
    if origin is None:
        return tool.name
    return f"{origin.name} of {origin.supplier}" if origin.supplier else origin.name


def origin_of(tool: "AnyTool") -> Origin | None:
    """Whose the tool is. None for the program's own, and for a built-in one under its own name."""
    return getattr(tool, "_origin", None)


def as_declared(tool: "AnyTool") -> "AnyTool":
    """The plugin's own object."""
    held: object = tool
    return held._tool if type(held) is Renamed else tool


class Renamed:
    """A tool under another name. It is no copy, since a tool may hold a client, or use its own name."""

    _OWN = frozenset(
        ("name", "_tool", "_origin", "__dict__", "as_llm_tool", "for_services", "permission_description_in")
    )

    def __init__(self, tool: "AnyTool", name: str, origin: Origin) -> None:
        self._tool, self.name, self._origin = tool, name, origin

    def __getattribute__(self, name: str) -> Any:
        # `__class__` is the tool's too, so that `isinstance` gives the same answers.
        return object.__getattribute__(self, name) if name in Renamed._OWN else getattr(self._tool, name)

    def __eq__(self, other: object) -> bool:
        if type(other) is Renamed:
            return (self._tool, self.name, self._origin) == (other._tool, other.name, other._origin)
        return self._tool == other

    def __hash__(self) -> int:
        return hash(self._tool)

    def as_llm_tool(self) -> "LLMTool":
        return self._tool.as_llm_tool().model_copy(update={"name": self.name})

    def for_services(self, given: Any, provided: Any) -> "Renamed":
        bound = self._tool.for_services(given, provided)
        return self if bound is self._tool else Renamed(bound, self.name, self._origin)

    async def permission_description_in(self, args: Any, ctx: "ToolContext") -> str:
        text, old = await self._tool.permission_description_in(args, ctx), self._tool.name
        return self.name + text.removeprefix(old) if text.startswith(f"{old} ") else text


def named(tool: "AnyTool", name: str, origin: Origin, *, clashed: bool) -> "AnyTool":
    """The same object where that can be, so that its plugin still knows it."""
    if name == tool.name and not (origin.aliases or origin.unsettled) and origin_of(tool) in (None, origin):
        vars(tool)["_origin"] = origin
        return tool
    return cast("AnyTool", Renamed(tool, name, evolve(origin, clashed=clashed)))
