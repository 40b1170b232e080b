"""Filling a method's keyword-only parameters from the session that it is called in."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._plugins.injection import call_needs, resolved, takes_services

F = TypeVar("F", bound=Callable[..., Any])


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
