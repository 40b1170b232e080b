"""Services for the keyword-only parameters of `invoke`, `validate` and `gather`."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from .needs import Need, needs_of

F = TypeVar("F", bound=Callable[..., Any])


def takes_services(function: Callable[..., Any]) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return bool(code and code.co_kwonlyargcount)


@cache
def call_needs(function: Callable[..., Any]) -> list[Need]:
    return needs_of(function, keyword_only=True) if takes_services(function) else []


def with_services(method: F) -> F:
    """Let `invoke(args, ctx)` or `gather(session)` be called without its services, as a unit test would."""
    if not takes_services(method):
        return method

    @wraps(method)
    async def call(self: object, *args: Any, **given: Any) -> Any:
        last = given.get("ctx") or given.get("session") or args[-1]
        missing = [need for need in call_needs(method) if need.parameter not in given]
        services = await getattr(last, "session", last)._scope.wiring.provide(missing, type(self))
        return await resolved(method(self, *args, **services, **given))

    return cast(F, call)


async def resolved(value: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await value if hasattr(value, "__await__") else value


def overriding(items: Iterable[object], base: type, method: str) -> list[Any]:
    """That method of each item that has one of its own."""
    found = (getattr(item, method, None) for item in items)
    return [each for each in found if each and getattr(each, "__func__", None) is not getattr(base, method)]
