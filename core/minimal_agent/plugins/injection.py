"""Services for the keyword-only parameters of `invoke`, `validate` and `gather`."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from .needs import Need, needs_of


def takes_services(function: Callable[..., Any]) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return bool(code and code.co_kwonlyargcount)


@cache
def call_needs(function: Callable[..., Any]) -> list[Need]:
    return needs_of(function, keyword_only=True) if takes_services(function) else []


def with_services(method: Callable[..., Any]) -> Callable[..., Any]:
    """Let a tool's method be called with `(args, ctx)` alone, as a unit test would."""
    if not takes_services(method):
        return method

    @wraps(method)
    async def call(self: object, args: object, ctx: Any, **given: Any) -> Any:
        missing = [need for need in call_needs(method) if need.parameter not in given]
        services = await ctx.session._scope.wiring.provide(missing, type(self))
        return await resolved(method(self, args, ctx, **services, **given))

    return call


async def resolved(value: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value
