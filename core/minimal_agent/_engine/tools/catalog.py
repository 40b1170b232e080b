"""The tools that a session has now."""

from collections.abc import Collection, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..._plugins.discovery import is_base
from ..._plugins.injection import overriders
from ..._values.messages import ToolCall
from ..._values.provider import LLMTool
from ...errors import ConfigError, describe_error
from .base import AnyTool, LeftOut, ToolPresenter, ToolSource
from .collecting import Collector, schema_of as schema_of
from .guards import ToolGuard
from .origin import as_declared
from .outages import LastNames
from .services import ToolServices

if TYPE_CHECKING:
    from ..._plugins.runtime import Runtime
    from ..spec import AgentSpec


class Catalog:
    """The tools that a session has now, and those of them that the model is offered."""

    def __init__(
        self,
        agent: "AgentSpec",
        registered: Sequence[tuple[str, Any]],
        guards: Sequence[Any],
        services: ToolServices | None = None,
    ) -> None:
        self._services = services
        self._agent = agent
        self._registered = registered
        self._guards = overriders(guards, ToolGuard, "hides")
        self._sources = [each for each in registered if isinstance(each[1], ToolSource)]
        self._fetching = tuple(each for each in self._sources if fetches(each[1]))
        self._collector = Collector(services or ToolServices(agent.runtime.container, {}))
        self._failures = self._collector.failures
        self._from_sources = self._collector.ask_sources(agent, self._sources)
        self._is_spelling_checked = False
        self._last_names: dict[int, LastNames] | None = None
        self._missing: Sequence[LeftOut] = ()
        self._absent: Collection[tuple[str, str]] = ()
        self._unknown: Collection[str] = ()
        self._bound_for = services and services.type_names
        self._checked: dict[str, AnyTool] | None = None
        self._gather()
        self.by_name = self._collected
        """Hidden tools too, so that a call to one is refused with the reason."""
        self.offered: Sequence[LLMTool] = ()
        """The same object for as long as the tools stay the same."""
        self._shown: list[AnyTool] = []
        self.visible: list[AnyTool] = []
        """What no guard hides, whether or not a presenter shows it."""
        self._visible_of: object = None
        self._hiding_inputs: tuple[object, ...] = ()
        self._presenter = next((each for _, each in self._sources if isinstance(each, ToolPresenter)), None)
        self.fetched: Sequence[str] = ()
        """The tools of sources that look outside the program, which a replay takes from the record."""

    @property
    def inheritable(self) -> dict[str, AnyTool]:
        """What a sub-agent may be given. The `base` plugins give it their tools themselves."""
        offers_now = self._collector.ask(self._agent, self._registered)
        claims = self._collector.collect(self._agent, offers_now, self._absent, self._unknown)
        theirs = {each.name: each.tool for each in claims if not (each.plugin and is_base(each.plugin))}
        return {name: tool for name, tool in theirs.items() if not hidden(self._guards, tool)}

    @property
    def left_out(self) -> list[LeftOut]:
        """What third parties' plugins should have given and did not, as of the last refresh."""
        return list(dict.fromkeys([*self._missing, *self._failures.excused.values()]))

    @property
    def third_party_sources(self) -> list[tuple[str, ToolSource]]:
        """Each with its plugin."""
        return [each for each in self._sources if self._collector.naming.is_third_party(each[0])]

    async def survey(self) -> None:
        """Load third parties' sources alone, and raise for none of them."""
        for plugin, source in self.third_party_sources:
            await self._failures.refresh(plugin, source)
        self._collect(refreshed=True)
        self.by_name = self._collected
        self._update_visible()

    def withheld(self, tool: AnyTool) -> str | None:
        """Why a guard hides the tool, if one does."""
        return hidden(self._guards, tool)

    async def refresh(self) -> None:
        """Ask the sources and the guards again. The loop does so before every model call."""
        for plugin, source in self._fetching:
            await self._failures.refresh(plugin, source)
        self._collect(refreshed=True)
        if self._missing and (needed := [each for each in self._missing if each.required]):
            causes = " ".join(f"{each.what}: {each.reason.rstrip('.')}." for each in needed)
            raise ConfigError(f"Required tools are not available. {causes}")
        if not self._is_spelling_checked:
            self._collector.check_spelling(self._agent, self._registered)
            self._is_spelling_checked = True
        if self._checked is not self._collected:
            self.require_services()
        self.by_name = self._collected
        self.fetched = list(self._fetched) if self._fetched else ()
        self._update_visible()
        shown = self.visible
        presented = self._presenter.present(self) if self._presenter else None
        if presented is not None:
            shown = list(presented)
            self.by_name = self.by_name | {tool.name: tool for tool in shown}
            # The pick rests on what was fetched, so a replay cannot make it again.
            self.fetched = self.fetched and [tool.name for tool in shown]
        if shown != self._shown:
            self._shown, self.offered = shown, tuple(map(schema_of, shown))

    def _update_visible(self) -> None:
        inputs = tuple(map(_hiding_inputs, self._guards))
        if self._visible_of is not self._collected or None in inputs or inputs != self._hiding_inputs:
            self._visible_of, self._hiding_inputs = self._collected, inputs
            self.visible = [tool for tool in self._collected.values() if not hidden(self._guards, tool)]

    def require_services(self) -> None:
        """Raise `ConfigError` if a tool needs a service that this run lacks."""
        self._collect()
        if self._services:
            passing = self._passing
            self._services.require([tool for name, tool in self._collected.items() if name not in passing])
        self._checked = self._collected

    def _note_outages(self, offers: Sequence[tuple[str, Sequence[AnyTool]]]) -> bool:
        """Whether the names that are held for sources that are down have changed."""
        if self._last_names is None:
            self._last_names = {
                index: LastNames(self._failures.config, plugin, source)
                for index, (plugin, source) in enumerate(self._sources)
                if self._collector.naming.is_third_party(plugin)
            }
        missing: list[LeftOut] = []
        absent: list[tuple[str, str]] = []
        unknown: list[str] = []
        held: list[tuple[str, str]] = []
        for index, last in self._last_names.items():
            plugin, source = self._sources[index]
            if lacks := self._failures.missing_from(plugin, source):
                missing += lacks
                absent += [(plugin, name) for name in last.names or ()]
                if last.names is None:
                    unknown.append(plugin)
            else:
                last.keep(tool.name for tool in offers[index][1])
            for name, entry in last.held(offers[index][1], lacks).items():
                lost = LeftOut(f"A second tool named {name!r}", f"the name belongs to {entry}, which is down")
                self._collector.naming.notice(f"{lost.what} is left out: {lost.reason}.")
                missing.append(lost)
                held.append((plugin, name))
        before = self._absent, self._unknown, self._collector.held
        self._collector.held = tuple(held)
        self._missing, self._absent, self._unknown = tuple(missing), tuple(absent), tuple(unknown)
        return before != (self._absent, self._unknown, self._collector.held)

    def _collect(self, *, refreshed: bool = False) -> None:
        now = self._collector.ask_sources(self._agent, self._sources)
        types = self._services and self._services.type_names
        moved = refreshed and self._last_names != {} and self._note_outages(now)
        if moved or now != self._from_sources or types != self._bound_for:
            self._from_sources, self._bound_for = now, types
            self._gather()

    def _gather(self) -> None:
        answers = iter(self._from_sources)
        offers = [
            next(answers) if isinstance(item, ToolSource) else (plugin, (item,))
            for plugin, item in self._registered
        ]
        claims = self._collector.collect(self._agent, offers, self._absent, self._unknown)
        self._collected: dict[str, AnyTool] = {each.name: each.tool for each in claims}
        sourced = {
            (plugin, tool.name): fetches(source)
            for (_, source), (plugin, tools) in zip(self._sources, self._from_sources, strict=True)
            for tool in tools
        }
        self._fetched: tuple[str, ...] = ()
        self._passing: Container[str] = ()
        """Third parties' tools from sources. One that lacks a service fails when it is called."""
        if sourced:
            keys = {each.name: (each.plugin or "", as_declared(each.tool).name) for each in claims}
            fetched = {name for name, key in keys.items() if sourced.get(key)}
            if fetched or self._absent:  # a replay could not settle a clash with one of them again
                self._fetched = tuple(each.name for each in claims if each.clashed or each.name in fetched)
            is_third_party = self._collector.naming.is_third_party
            self._passing = {name for name, key in keys.items() if key in sourced and is_third_party(key[0])}

    def resolve(self, call: ToolCall) -> ToolCall:
        """The call to dispatch for one that the model made."""
        return self._presenter.redirect(call, self) if self._presenter else call


def collect_tools(
    agent: "AgentSpec", registered: Iterable[tuple[str, Any]], services: ToolServices | None = None
) -> dict[str, AnyTool]:
    """The agent's own tools, then the plugins', each as it is with these services."""
    collector = Collector(services or ToolServices(agent.runtime.container, {}))
    return {each.name: each.tool for each in collector.collect(agent, collector.ask(agent, registered))}


def plugin_tools(runtime: "Runtime", plugin: str) -> list[AnyTool]:
    """A plugin's tools under their final names, without those that need an agent or a session."""
    collector = Collector(ToolServices(runtime.container, dict(runtime.overrides or {})))
    registered = runtime.shared_components("register_tools")
    offers = [(owner, (item,)) for owner, item in registered if not isinstance(item, ToolSource)]
    return [each.tool for each in collector.collect(None, offers) if each.plugin == plugin]


def fetches(item: object) -> bool:
    """Whether it is a tool source that looks outside the program for its tools."""
    return isinstance(item, ToolSource) and type(item).refresh is not ToolSource.refresh


def _hiding_inputs(guard: Any) -> object:
    try:
        return guard.hiding_inputs
    except Exception:  # it is duck-typed, or `hides` will fail too and say why
        return None


def hidden(guards: Iterable[Any], tool: AnyTool) -> str | None:
    """Why a tool is withheld. What is offered and what is enforced both come from here."""
    declared = as_declared(tool)
    for guard in guards:
        try:
            if not hasattr(guard, "hides"):
                continue
            reason = guard.hides(tool)
            if not reason and declared is not tool and not getattr(guard, "knows_origins", False):
                reason = guard.hides(declared)
            if reason:
                return str(reason)
        except Exception as error:
            return f"the guard {type(guard).__name__} failed: {describe_error(error)}"
    return None
