"""Providers that are declared once, and give each session its own instances.

The library's `DeclarativeContainer` copies all its providers for each instance, and importing it
imports FastAPI wherever that is installed. These do neither.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from dependency_injector.providers import Factory, Provider, deepcopy

T = TypeVar("T")

_resolving: ContextVar[dict[object, Any]] = ContextVar("resolving")


class Given(Provider[T]):
    """A value that each session brings."""

    def _provide(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        value: T = _resolving.get()[self]
        return value


class PerSession(Factory[T]):
    """Built once in each session, when first needed."""

    def _provide(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        built = _resolving.get()
        if self not in built:
            built[self] = super()._provide(args, kwargs)  # type: ignore[misc]
        value: T = built[self]
        return value


class Instances:
    """What one session was given, and has built, by provider."""

    def __init__(self, given: dict[Any, Any]) -> None:
        """It keeps `given`, and adds to it."""
        self._values = given

    def get(self, provider: Provider[T]) -> T:
        if provider in self._values and provider.last_overriding is None:
            known: T = self._values[provider]
            return known
        token = _resolving.set(self._values)
        try:
            return provider()
        finally:
            _resolving.reset(token)

    def extended(self, given: Mapping[Any, object]) -> "Instances":
        """These and more. What is built there is not seen here."""
        return Instances({**self._values, **given})


class Declaration:
    """A container whose class attributes are its providers."""

    @property
    def providers(self) -> dict[str, Provider[Any]]:
        attributes = {**vars(type(self)), **vars(self)}
        return {name: each for name, each in attributes.items() if isinstance(each, Provider)}

    def copy(self) -> Self:
        """One with providers of its own, so that overriding them affects no other session."""
        other = type(self)()
        vars(other).update(deepcopy(self.providers))
        return other
