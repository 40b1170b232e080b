"""Gathering the plugins' tools. What is broken in a third party's costs only itself."""

import asyncio
import time
from collections.abc import Awaitable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from ..._config.layers import Config
from ..._values.credentials import scrub_credentials
from ..._values.provider import LLMTool
from ...errors import ConfigError, SessionHaltedError, describe_error
from .base import AnyTool, BaseTool, LeftOut, ToolSource
from .control import transfer_tools
from .naming import OWN, Claim, Naming
from .outages import Absent
from .services import ToolServices

if TYPE_CHECKING:
    from ..._plugins.container import Component, Container
    from ..spec import AgentSpec

Offer = tuple[str, Sequence[AnyTool]]
"""A plugin's name, and the tools of one thing that it registered."""
_UNOPENED = "_failed_to_open"
_RESTS_UNTIL = "_rests_until"
REST_SECONDS = 300
"""How long a source that gave no answer is not refreshed, so that not every model call waits for it."""


class Collector:
    def __init__(self, services: ToolServices) -> None:
        from ..._plugins.loading import PluginSet  # importing `Agent` loads no plugin manager

        self._services = services
        known = services.container.services
        self.naming = Naming.of(known[Config].made_from, known[PluginSet].made_from.selection.names)
        self.config: Config = known[Config].made_from
        self.excused: dict[tuple[str, str], LeftOut] = {}
        """By plugin, and what it was."""
        self.held: Collection[tuple[str, str]] = ()
        """By plugin and name, the tools whose name belongs to an entry that is down."""

    async def refresh(self, plugin: str, source: ToolSource) -> None:
        try:
            if not self.naming.is_third_party(plugin):
                await source.refresh()
            elif _UNOPENED not in vars(source) and vars(source).get(_RESTS_UNTIL, 0) <= time.monotonic():
                await _in_time(source, source.refresh())
                self.excused.pop((plugin, _called(source)), None)
        except (Exception, SystemExit) as error:
            self.excuse(plugin, _called(source), "was not refreshed", error)

    def missing_from(self, plugin: str, source: ToolSource) -> Sequence[LeftOut]:
        """What a source says that it lacks, or else the source itself if it failed."""
        if said := source.left_out():
            return said
        if failure := self.excused.get((plugin, _called(source))):
            return [failure]
        if _UNOPENED in vars(source) or vars(source).get(_RESTS_UNTIL, 0) > time.monotonic():
            return [LeftOut(f"{_called(source)} of the plugin {plugin!r}", "it failed to start or to answer")]
        return ()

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
            items = () if _UNOPENED in vars(source) else tuple(source.tools(agent))
        except (Exception, SystemExit) as error:
            self.excuse(plugin, _called(source), "is left out", error)
            return ()
        return items and tuple(each for each in items if self._is_tool(plugin, each))

    def _is_tool(self, plugin: str, item: object) -> bool:
        name = getattr(item, "name", None)
        if isinstance(name, str) and name and BaseTool in item.__class__.__mro__:
            return True
        self.excuse(plugin, "An item", "is left out", _not_a_tool(item, f"the plugin {plugin!r}"))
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
                    self.excuse(plugin, f"The tool {tool.name!r}", "is left out", error)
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

    def excuse(self, plugin: str, what: str, outcome: str, error: BaseException) -> None:
        """Say that a third party's part failed. A failure of our own is raised."""
        if isinstance(error, SessionHaltedError) or not self.naming.is_third_party(plugin):
            raise error
        self.naming.notice(f"{what} of the plugin {plugin!r} {outcome}: {describe_error(error)}")
        reason = scrub_credentials(describe_error(error))
        self.excused[plugin, what] = LeftOut(f"{what} of the plugin {plugin!r}", reason)


def _called(source: ToolSource) -> str:
    return f"The tool source {type(source).__name__}"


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


async def _in_time(source: ToolSource, work: Awaitable[object]) -> None:
    try:
        async with asyncio.timeout(source.wait_seconds) as limit:
            await work
    except TimeoutError:
        if not limit.expired():
            raise
        vars(source)[_RESTS_UNTIL] = time.monotonic() + REST_SECONDS
        raise TimeoutError(f"it gave no answer in {source.wait_seconds:g} s") from None


def is_spare(container: "Container", component: "Component") -> bool:
    """Whether it is a third party's tool source and nothing more, so that a session can do without."""
    return (
        issubclass(component.kind, ToolSource)
        and Collector(ToolServices(container, {})).naming.is_third_party(component.plugin)
        and [hook for hook, all in container.hooks.items() if component in all] == ["register_tools"]
        and not container.dependents[component]
    )


def to_enter(container: "Container", component: "Component", instance: object) -> object:
    """What a lifespan enters for a component, whether it lives for a session or for the process."""
    is_entered = hasattr(instance, "__aenter__") and not hasattr(instance, "enters_itself")
    if is_entered and is_spare(container, component):
        return Excused(instance, component.plugin, Collector(ToolServices(container, {})))
    return instance


class Excused:
    """Enters a third party's tool source. If that fails, the source has no tools, and the session goes on."""

    def __init__(self, source: Any, plugin: str, collector: Collector) -> None:
        self._source, self._plugin, self._collector = source, plugin, collector

    async def __aenter__(self) -> None:
        vars(self._source).pop(_UNOPENED, None)
        vars(self._source).pop(_RESTS_UNTIL, None)
        try:
            await _in_time(self._source, self._source.__aenter__())
        except Exception as error:
            vars(self._source)[_UNOPENED] = True
            self._collector.excuse(self._plugin, _called(self._source), "is left out", error)

    async def __aexit__(self, *failure: object) -> None:
        if _UNOPENED not in vars(self._source):
            await self._source.__aexit__(*failure)
