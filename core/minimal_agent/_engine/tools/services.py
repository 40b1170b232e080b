"""An agent's and a run's services: who gets them, and keeping them out of the model's hands."""

from collections.abc import Container as Members, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, get_args

from attrs import frozen
from pydantic import BaseModel

from ..._plugins.injection import call_needs
from ..._plugins.needs import Need, kinds_of
from ..._storage.state import State
from ...errors import ConfigError
from .base import AnyTool
from .origin import as_declared

if TYPE_CHECKING:
    from ..._plugins.container import Container
    from ..loop.run import Run
    from ..session.scope import Scope

_NO_NAMES: frozenset[str] = frozenset()


class GivenTypes(State):
    """The names of the types that a session's runs were given as services.

    With them a replay offers the same schemas. And where a later run leaves such a service out, it fails,
    and the model does not get to fill it.
    """

    name = "services"
    rewinds = False

    def reset(self) -> None:
        self.names = _NO_NAMES

    def apply(self, data: Mapping[str, Any]) -> None:
        self.names |= frozenset(data["types"])


@frozen
class _Reserved:
    """The types that are not the model's to fill."""

    given: Mapping[Any, object]
    names: frozenset[str]

    def __contains__(self, kind: object) -> bool:
        # Not by hash, since an annotation may have none.
        return any(kind == each for each in self.given) or (bool(self.names) and _name(kind) in self.names)


class ToolServices:
    """What one agent fills in for its tools: the run's services, then the agent's, then the container's."""

    def __init__(
        self, container: "Container", of_agent: Mapping[Any, object], scope: "Scope | None" = None
    ) -> None:
        self.container = container
        self._scope = scope
        self.of_agent = of_agent
        """The agent's `services`, over those of the agents that it works under."""

    @property
    def of_run(self) -> Mapping[Any, object]:
        """They are read from the run each time, so that nothing keeps them once it has ended."""
        run = self._scope and self._scope.run
        return _services_of(run) if run and (run.options.services or run.outer or run.scope.parent) else {}

    @property
    def given(self) -> Mapping[Any, object]:
        return {**self.of_agent, **of_run} if (of_run := self.of_run) else self.of_agent

    @property
    def type_names(self) -> frozenset[str]:
        """Of what this session's runs have been given."""
        return self._scope.log.state(GivenTypes).names if self._scope else frozenset()

    def record_types(self, above: "ToolServices | None") -> None:
        """As a run starts. What is not the model's to fill above it is not here either."""
        names = {*map(_name, self.of_run), *(above.type_names if above else ())}
        if self._scope and names and (new := names - self.type_names):
            self._scope.log.state(GivenTypes).record(types=sorted(new))

    def borrowed(self, needs: Iterable[Need]) -> dict[str, Any]:
        """The arguments that do not come from the container, which has this agent's own services."""
        of_run, found = self.of_run, {}
        for need in needs:
            if need.kind in of_run:
                found[need.parameter] = of_run[need.kind]
            elif need.kind in self.of_agent and need.kind not in self.container.services:
                found[need.parameter] = self.of_agent[need.kind]
        return found

    def bind(self, tool: AnyTool) -> AnyTool:
        """The tool as this agent offers and runs it. The one passed in is not changed."""
        return self.bind_with(tool, self.reserved)

    @property
    def reserved(self) -> Members[object]:
        """The types that are not the model's to fill."""
        given, names = self.given, self.type_names
        return _Reserved(given, names) if given or names else ()

    def bind_with(self, tool: AnyTool, reserved: Members[object]) -> AnyTool:
        """The same, for a caller that has many tools to bind."""
        tool = tool.for_services(reserved, self.container.services)
        if reserved:
            schema: Any = tool.input_schema
            for kind in _types_within(schema):
                if kind in reserved:
                    raise ConfigError(
                        f"The model would fill in a {kind.__name__} within the arguments of {tool.name}, but "
                        "that type is in `services`. Take it as a keyword-only parameter of its own."
                    )
        return tool

    def require(self, tools: Iterable[AnyTool]) -> None:
        """Refuse a tool that needs a service that nothing provides, before a model is paid to call it."""
        for tool in map(as_declared, tools):
            if needs := tool_needs(tool):
                self.require_needs(needs, tool, f"The tool {tool.name}")
                self._require_marks(tool)

    def _require_marks(self, tool: AnyTool) -> None:
        """Otherwise all is well until one run forgets its services, and the model then picks the customer."""
        for need in tool.unmarked_needs:
            is_always_there = need.kind in self.of_agent or need.kind in self.container.services
            if not is_always_there and need.kind in self.of_run:
                name = getattr(need.kind, "__name__", need.kind)
                raise ConfigError(
                    f"The tool {tool.name} takes {need.parameter!r} from this run's services, so the "
                    f"model would fill it in a run that left them out. Annotate it as Inject[{name}]."
                )

    def require_needs(self, needs: Iterable[Need], user: object, label: str) -> None:
        if self._scope and self._scope.tape:
            return  # a replay calls nothing that needs them
        for need in needs:
            if need.optional or need.kind in self.container.services or need.kind in self.given:
                continue
            if not self.container.offer_for(need, user):
                name = getattr(need.kind, "__name__", need.kind)
                raise ConfigError(
                    f"{label} needs a {name} for {need.parameter!r}, and nothing provides one. Pass "
                    f"services={{{name}: ...}} to the agent or to this run, or select a plugin that has it."
                )


def tool_needs(tool: AnyTool) -> list[Need]:
    """Every service that a tool takes, to be validated or invoked."""
    return [*tool.service_needs, *call_needs(type(tool).invoke), *call_needs(type(tool).validate)]


def _services_of(run: "Run") -> Mapping[Any, object]:
    own, above = run.options.services or {}, run.outer
    if run.scope.parent:
        # Work in the background keeps those of the run that started it, whichever is running now.
        above = run.options.caller or run.options.started_by or above
        if above is None and (options := getattr(run.scope.view.live, "options", None)):
            # A restart or a hook began it between turns, so it has those of the live session's turns.
            return {**(options.services or {}), **own}
    return {**_services_of(above), **own} if above else own


def _name(kind: Any) -> str:
    is_named = hasattr(kind, "__qualname__") and not get_args(kind)
    return f"{kind.__module__}.{kind.__qualname__}" if is_named else repr(kind)


@lru_cache(maxsize=1024)
def _types_within(model: type[BaseModel]) -> list[Any]:
    """The types of a model's fields, and of theirs."""
    found: list[Any] = []
    waiting: list[Any] = [model]
    while waiting:
        for kind in kinds_of(waiting.pop()):
            if kind in found:
                continue
            found.append(kind)
            waiting += get_args(kind)
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                waiting += [each.annotation for each in kind.model_fields.values()]
            elif is_dataclass(kind):
                waiting += [each.type for each in fields(kind)]
    return found
