"""One session's components, built when first needed."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ..._config.kernel import AgentSettings
from ..._model.facts import Facts, ModelFacts
from ..._model.gates import BudgetGate
from ..._model.llm import LLM
from ..._model.models import Models
from ..._plugins.container import Component
from ..._plugins.injection import overriders, overriding
from ..._plugins.lifespan import Lifespan
from ..._plugins.needs import Need
from ..._plugins.runtime import Runtime, construct
from ..._storage.state import State
from ..._values.duck import read_as
from ..._values.projections import Projection
from ...errors import ConfigError, suggestion
from ..context.sources import gather_needs
from ..loop.middleware import Middleware
from ..loop.steps import TurnStep
from ..spec import AgentSpec
from ..tools.base import ToolPresenter
from ..tools.catalog import Catalog
from ..tools.dispatcher import Dispatcher
from ..tools.failures import Failures, is_spare, to_enter
from ..tools.services import ToolServices
from .calling import require_services
from .parts import NEED_AN_AGENT

if TYPE_CHECKING:
    from .scope import Scope

_ASKED_ONCE = ("before_run", "instead_of_turns", "after_run", "restore_part", "restore_result")
"""In a run. Their methods are not kept, since all that a session keeps slows the garbage collector."""


class Wiring:
    def __init__(
        self,
        runtime: Runtime,
        scope: "Scope",
        agent: AgentSpec | None = None,
        parent: "Wiring | None" = None,
        offered_by: Collection[str] | None = None,
    ) -> None:
        """A sub-agent has a `parent`, and takes tools and sources only from the plugins in `offered_by`."""
        self.runtime = runtime
        self.agent = agent
        self.parent = parent
        of_agent = {**(parent.services.of_agent if parent else {}), **(runtime.overrides or {})}
        self.services: ToolServices = ToolServices(runtime.container, of_agent, scope)
        self._scope = scope
        self._parts = scope.parts
        self._instances = scope.instances.extended({scope.parts.spec: agent, scope.parts.wiring: self})
        self._offered_by = offered_by
        self._lifespan = Lifespan()
        self._built: dict[Component, Any] = {}
        self._points: dict[str, Sequence[Any]] = {}

    def get(self, component: Component) -> Any:
        if component in self._built:
            return self._built[component]
        if not component.per_session:
            return self.runtime.build(component)
        made = self._built[component] = self._make(component)
        return made

    def _make(self, component: Component) -> Any:
        if component.provider is None:
            return self._kernel_object(component.kind)
        built, kinds, of_session = self._built, component.kind.__mro__, {}
        for name, needed in component.needs.items():
            if needed in built:
                of_session[name] = built[needed]
            elif needed.per_session:
                of_session[name] = self.get(needed)
            else:
                self.runtime.build(needed)  # so that it is entered and closed
        if State in kinds:  # `issubclass` of an abstract class is slow
            return self._scope.log.state(component.kind, partial(construct, component, of_session))
        instance = construct(component, of_session)
        if hasattr(instance, "__aenter__"):
            self._lifespan.add(to_enter(self.runtime.container, component, instance))
        return instance

    def _kernel_object(self, kind: type) -> object:
        if kind in NEED_AN_AGENT and not self.agent:
            raise ConfigError(f"There is no {kind.__name__} to inject, because no agent runs this context.")
        return self._instances.get(self._parts.injectable[kind])

    async def provide(self, needs: Iterable[Need], user: object) -> dict[str, Any]:
        """The arguments for a method's keyword-only parameters."""
        wanted = [need for need in needs if self.agent or not (need.optional and need.kind in NEED_AN_AGENT)]
        services = self.services.borrowed(wanted)
        for need in wanted:
            if need.parameter not in services and (component := self.runtime.container.resolve(need, user)):
                services[need.parameter] = self.get(component)
        await self.enter()
        return services

    def _all(self, hook: str) -> list[Any]:
        return [self.get(component) for component in self.runtime.container.hooks.get(hook, ())]

    def offered(self, hook: str) -> list[tuple[str, Any]]:
        found, by = [], self._offered_by
        for component in self.runtime.container.hooks.get(hook, ()):
            if by is None or component.plugin in by or ToolPresenter in component.kind.__mro__:
                try:
                    found.append((component.plugin, self.get(component)))
                except Exception as error:
                    if not is_spare(self.runtime.container, component):
                        raise
                    what = f"The tool source {component.kind.__name__}"
                    Failures(self.runtime.container).excuse(component.plugin, what, "is left out", error)
        return found

    @cached_property
    def gates(self) -> list[Any]:
        theirs = self.parent.gates if self.parent else []
        # A child with settings of its own answers to its own gates too.
        alike = self.parent is not None and self.parent.runtime is self.runtime
        kinds = {type(each) for each in theirs if alike or read_as(BudgetGate, each).once_per_call}
        own = self.runtime.container.hooks.get("register_budget_gates", ())
        return [*theirs, *(self.get(each) for each in own if each.kind not in kinds)]

    @cached_property
    def guards(self) -> list[Any]:
        if self.parent and self.parent.runtime is self.runtime:
            return self.parent.guards
        # A child with settings of its own can only add refusals to its parent's.
        return [*(self.parent.guards if self.parent else ()), *self._all("register_tool_guards")]

    @cached_property
    def steps(self) -> list[Any]:
        return self._all("register_turn_steps")

    @cached_property
    def middleware(self) -> list[Any]:
        """Outermost first. A sub-agent with settings of its own also gets the objects above it."""
        if not self.agent:
            return []
        own = self._all("register_middleware")
        above = self.parent._middleware_objects if self.parent else []
        return [*own, *(each for each in above if not any(each is other for other in own))]

    @property
    def _middleware_objects(self) -> list[Any]:
        """Those that are not built for this session alone."""
        built = list(self._built.values())
        return [each for each in self.middleware if not any(each is other for other in built)]

    @cached_property
    def model_wrappers(self) -> Sequence[Any]:
        """The middleware that has a `wrap_model`."""
        return overriders(self.middleware, Middleware, "wrap_model")

    def steps_at(self, point: str) -> Sequence[Any]:
        """The methods of the steps that do something there."""
        if point in self._points:
            return self._points[point]
        methods = overriding(self.steps, TurnStep, point)
        if point not in _ASKED_ONCE:
            self._points[point] = methods
        return methods

    @cached_property
    def consumers(self) -> list[Any]:
        return [] if self._scope.parent else self._all("register_consumers")

    @cached_property
    def projections(self) -> list[Any]:
        components = self.runtime.container.hooks.get("register_projections", ())
        by_name = {component.made_from.name: component for component in components}
        fields = {name: read_as(Projection, each.made_from) for name, each in by_name.items()}
        names = self.runtime.config.table("", AgentSettings).projections
        if names is None:
            names = [name for name in by_name if fields[name].automatic]
        for name in set(names) - by_name.keys():
            raise ConfigError(f"No selected plugin has the projection {name!r}. {suggestion(name, by_name)}")
        protective = [name for name in by_name if fields[name].protective]
        deselected = self.runtime.plugins.selection.protective
        names = [name for name in names if name not in protective and by_name[name].plugin not in deselected]
        return [self.get(by_name[name]) for name in (*names, *protective)]

    @cached_property
    def models(self) -> Models:
        assert self.agent is not None
        return self._instances.get(self._parts.models)

    async def facts(self, llm: LLM) -> ModelFacts:
        source = self.runtime.container.services.get(Facts)
        found: ModelFacts = await self.get(source).of(llm) if source else ModelFacts()
        return found

    @cached_property
    def catalog(self) -> Catalog:
        assert self.agent is not None
        return self._instances.get(self._parts.catalog)

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return self._instances.get(self._parts.dispatcher)

    def build(self) -> None:
        _ = self.gates, self.steps, self.middleware, self.projections, self.catalog, self.consumers

    async def start(self) -> None:
        """Build and enter all that a run uses, so that a mistake shows before the first call."""
        self.build()
        self._scope.bus.connect(self.consumers)
        await self.enter()
        if run := self._scope.run:
            self.services.record_types(self.parent.services if self.parent else None)
            if not run.options.work:
                self._require_services()

    def _require_services(self) -> None:
        """Before the run's message is stored, so that it can be sent again as it was."""
        assert self.agent is not None
        self.catalog.require_services()
        if callable(self.agent.prompt):
            require_services(self.agent.prompt, self._scope)
        for source in self.agent.context_sources or ():
            self.services.require_needs(gather_needs(source), type(source), f"The source {source.name}")

    async def enter(self) -> None:
        await self.runtime.lifespan.enter()
        await self._lifespan.enter()

    async def aclose(self) -> None:
        await self._lifespan.aclose()
