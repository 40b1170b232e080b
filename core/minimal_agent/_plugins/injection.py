"""Services for the keyword-only parameters of `invoke`, `validate` and `gather`."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from .needs import Need, needs_of


def takes_services(function: Callable[..., Any]) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return bool(code and code.co_kwonlyargcount)


@cache
def call_needs(function: Callable[..., Any]) -> list[Need]:
    """What a function's keyword-only parameters ask for."""
    return needs_of(function, keyword_only=True) if takes_services(function) else []


async def resolved(value: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await value if hasattr(value, "__await__") else value


def overriding(items: Iterable[object], base: type, method: str) -> tuple[Any, ...]:
    """That method of each item that has one of its own."""
    return tuple([getattr(item, method) for item in overriders(items, base, method)])


def overriders(items: Iterable[object], base: type, method: str) -> tuple[Any, ...]:
    """The items that have that method of their own."""
    inherited = getattr(base, method)
    found = [
        item
        for item in items
        if (each := getattr(item, method, None)) and getattr(each, "__func__", None) is not inherited
    ]
    return tuple(found)
