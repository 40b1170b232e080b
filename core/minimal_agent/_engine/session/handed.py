"""The components of an agent that a session was handed to."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..._model.models import Models
from ..._plugins.container import Component
from ..._plugins.needs import Need
from ..spec import AgentSpec
from .parts import NEED_AN_AGENT
from .wiring import Wiring


class HandedWiring(Wiring):
    """Its tools, sources and services are its own. To all else of the agents before it, it can only add."""

    parent: Wiring

    def __init__(self, agent: AgentSpec, first: Wiring, before: Wiring) -> None:
        """The session was opened under `first`, and `before` is of the agent that handed it over."""
        runtime = agent.runtime if agent.configured and agent is not first.agent else first.runtime
        offered_by = first._offered_by if agent is first.agent else agent.runtime.plugins.names
        super().__init__(runtime, first._scope, agent, before, offered_by)
        self._earlier: list[Wiring] = [*getattr(before, "_earlier", ()), before]
        self._lifespan = first._lifespan
        self._instances = self._instances.extended({self._parts.models: first.models})

    def get(self, component: Component) -> Any:
        owner = next((each for each in self._earlier if each.runtime is self.runtime), None)
        is_kernels = component.provider is None
        return owner.get(component) if owner and not is_kernels else super().get(component)

    async def provide(self, needs: Iterable[Need], user: object) -> dict[str, Any]:
        """A front end that asks the session for a plugin's service gets the one that it got before."""
        first, own = self._earlier[0], (*NEED_AN_AGENT, *(self.runtime.overrides or ()))
        needs = list(needs)
        if isinstance(user, type) and user not in own and (found := await first.provide(needs, user)):
            return found
        return await super().provide(needs, user)

    @cached_property
    def gates(self) -> list[Any]:
        return _unique(super().gates)

    @cached_property
    def guards(self) -> list[Any]:
        return _unique(super().guards)

    @cached_property
    def steps(self) -> list[Any]:
        return _with_new_kinds(self.parent.steps, self._all("register_turn_steps"), self._hooked)

    @cached_property
    def middleware(self) -> list[Any]:
        return _with_new_kinds(self.parent.middleware, self._all("register_middleware"), self._hooked)

    @cached_property
    def projections(self) -> list[Any]:
        return _with_new_kinds(self.parent.projections, super().projections, self._hooked)

    @cached_property
    def consumers(self) -> list[Any]:
        return self.parent.consumers

    @cached_property
    def models(self) -> Models:
        return self.parent.models

    @property
    def _hooked(self) -> set[Any]:
        """The classes that an earlier agent's plugins have registered."""
        hooks = (each for wiring in self._earlier for each in wiring.runtime.container.hooks.values())
        return {each.made_from for hook in hooks for each in hook if isinstance(each.made_from, type)}


def _unique(items: list[Any]) -> list[Any]:
    return list({id(each): each for each in items}.values())


def _with_new_kinds(theirs: list[Any], own: list[Any], hooked: set[Any]) -> list[Any]:
    """A plugin that both agents have does its work once. What protects is kept, whoever else has it."""
    doubled = hooked.intersection(map(type, theirs))
    added = [each for each in own if type(each) not in doubled or getattr(each, "protective", False)]
    return _unique([*theirs, *added])
