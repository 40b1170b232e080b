"""A runtime for an agent with services or middleware of its own, cheap enough to make for each request."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .container import Component
from .lifespan import Lifespan
from .loading import PluginSet
from .runtime import Runtime


class DerivedRuntime(Runtime):
    """It shares the components of a template, but for those that need something of its own."""

    def __init__(self, template: Runtime, plugins: PluginSet, services: Mapping[type, object] | None) -> None:
        """`plugins` are the template's, and maybe more that only add registrations at the end."""
        self.derived_from = template
        self.config, self.current = template.config, template.current
        self.overrides, self.plugins = services, plugins
        self.lifespan = _SharingLifespan(template.lifespan)
        self._built = {}
        added = plugins.registrations[len(template.plugins.registrations) :]
        objects = {Runtime: self, PluginSet: plugins, **(services or {})}
        self.container = template.container.derive(objects, added)

    def build(self, component: Component) -> Any:
        if component in self.derived_from.container.dependents:
            return self.derived_from.build(component)
        return super().build(component)


class _SharingLifespan(Lifespan):
    """The shared components are left when the last runtime that entered them closes."""

    def __init__(self, shared: Lifespan) -> None:
        super().__init__()
        self._shared = shared

    async def enter(self) -> None:
        _users.setdefault(self._shared, WeakSet()).add(self)
        await self._shared.enter()
        await super().enter()

    async def aclose(self) -> None:
        users = _users.setdefault(self._shared, WeakSet())
        try:
            await super().aclose()
        finally:
            users.discard(self)
            if not users:
                await self._shared.aclose()


_users: "WeakKeyDictionary[Lifespan, WeakSet[Lifespan]]" = WeakKeyDictionary()
