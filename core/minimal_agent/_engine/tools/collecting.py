"""Gathering the agent's and the plugins' tools, under their final names."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from ..._values.provider import LLMTool
from ...errors import ConfigError
from .base import AnyTool, BaseTool, ToolSource
from .control import transfer_tools
from .failures import Failures, called, is_unopened
from .naming import OWN, Claim
from .outages import Absent
from .services import ToolServices

if TYPE_CHECKING:
    from ..spec import AgentSpec

Offer = tuple[str, Sequence[AnyTool]]
"""A plugin's name, and the tools of one thing that it registered."""


class Collector:
    def __init__(self, services: ToolServices) -> None:
        self._services = services
        self.failures = Failures(services.container)
        self.naming = self.failures.naming
        self.held: Collection[tuple[str, str]] = ()
        """By plugin and name, the tools whose name belongs to an entry that is down."""

    def ask(self, agent: "AgentSpec", registered: Iterable[tuple[str, Any]]) -> list[Offer]:
        return [
            (plugin, self._tools_of(plugin, item, agent) if isinstance(item, ToolSource) else (item,))
            for plugin, item in registered
        ]

    def ask_sources(self, agent: "AgentSpec", sources: Iterable[tuple[str, ToolSource]]) -> list[Offer]:
        """As `ask`, without its slow check of each item's class, since this runs on every turn."""
        return [(plugin, self._tools_of(plugin, source, agent)) for plugin, source in sources]

    def _tools_of(self, plugin: str, source: ToolSource, agent: "AgentSpec") -> Sequence[AnyTool]:
        try:
            items = () if is_unopened(source) else tuple(source.tools(agent))
        except (Exception, SystemExit) as error:
            self.failures.excuse(plugin, called(source), "is left out", error)
            return ()
        return items and tuple([each for each in items if self._is_tool(plugin, each)])

    def _is_tool(self, plugin: str, item: object) -> bool:
        name = getattr(item, "name", None)
        if isinstance(name, str) and name and BaseTool in item.__class__.__mro__:
            return True
        self.failures.excuse(plugin, "An item", "is left out", _not_a_tool(item, f"the plugin {plugin!r}"))
        return False

    def collect(
        self,
        agent: "AgentSpec | None",
        offers: Sequence[Offer],
        absent: Collection[tuple[str, str]] = (),
        unknown: Collection[str] = (),
    ) -> list[Claim]:
        """The agent's own tools, then the plugins', under their final names.

        `absent` tools, by plugin and name, are down. The `unknown` plugins may lack one of any name.
        """
        services, reserved = self._services, self._services.reserved
        tools: list[tuple[str | None, AnyTool]] = []
        for tool in (*agent.tools, *transfer_tools(agent)) if agent else ():
            if not isinstance(tool, BaseTool):
                raise _not_a_tool(tool, OWN)
            tools.append((None, services.bind_with(tool, reserved)))
        profile = agent.llm.profile if agent else None
        unusable = set(absent)
        if unusable:
            unusable -= {(plugin, tool.name) for plugin, offered in offers for tool in offered}
        tools += [(plugin, cast(AnyTool, Absent(name))) for plugin, name in sorted(unusable)]
        unusable.update(self.held)
        for plugin, offered in offers:
            for tool in offered:
                try:
                    if profile and not profile.offers(tool.name):
                        continue
                    tool = services.bind_with(tool, reserved)
                    if self.naming.is_third_party(plugin):
                        schema_of(tool)
                except Exception as error:
                    self.failures.excuse(plugin, f"The tool {tool.name!r}", "is left out", error)
                    unusable.add((plugin, tool.name))  # it keeps its claim, so that no name moves
                tools.append((plugin, tool))
        for plugin in self.naming.choices:
            if self._is_fixed(plugin) and (names := _names(plugin, offers)):
                self.naming.check_spelling(plugin, names, complete=True)
        claims = self.naming.settle(tools, unknown)
        if unusable:
            return [
                each for each in claims if not each.origin or (each.plugin, each.origin.name) not in unusable
            ]
        return claims

    def check_spelling(self, agent: "AgentSpec", registered: Sequence[tuple[str, Any]]) -> None:
        """Of the names in the settings, once the sources have fetched their tools."""
        for plugin in self.naming.choices:
            if offers := self.ask(agent, (each for each in registered if each[0] == plugin)):
                has_source = any(
                    isinstance(item, ToolSource) for owner, item in registered if owner == plugin
                )
                self.naming.check_spelling(plugin, _names(plugin, offers), complete=not has_source)

    def _is_fixed(self, plugin: str) -> bool:
        """Whether all its tools are known without a session."""
        components = self._services.container.hooks.get("register_tools", ())
        own = [each for each in components if each.plugin == plugin]
        return not any(each.per_session or issubclass(each.kind, ToolSource) for each in own)


def _names(plugin: str, offers: Iterable[Offer]) -> set[str]:
    return {tool.name for owner, tools in offers if owner == plugin for tool in tools}


def _not_a_tool(item: object, owner: str) -> ConfigError:
    # Not its address, which would make each turn's notice a new one.
    shown = repr(item) if isinstance(item, str | type) else getattr(item, "__name__", type(item).__name__)
    return ConfigError(f"{shown} in {owner} is not a tool. Pass a BaseTool instance, or use @tool.")


def schema_of(tool: AnyTool) -> LLMTool:
    # Kept on the tool, since building a schema costs more than a whole step.
    if "_llm_tool" not in vars(tool):
        vars(tool)["_llm_tool"] = tool.as_llm_tool()
    schema: LLMTool = vars(tool)["_llm_tool"]
    return schema
