"""Reading a duck-typed object through the type that declares its fields."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


def read_as(contract: Callable[..., T], item: object) -> T:
    """A view of an object or a class, in which a field that it lacks has the contract's default."""
    return cast(T, _View(contract, item))


class _View:
    def __init__(self, contract: object, item: object) -> None:
        self._contract = contract
        self._item = item

    def __getattr__(self, name: str) -> Any:
        return getattr(self._item if hasattr(self._item, name) else self._contract, name)
