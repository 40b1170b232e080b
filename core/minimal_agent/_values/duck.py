"""Reading a duck-typed object through the type that declares its fields."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


def read_as(contract: Callable[..., T], item: object) -> T:
    """A view of an object or a class, in which a field that it lacks has the contract's default."""
    return cast(T, _View((contract, item)))


class _View(tuple[object, object]):
    # Not `__getattr__`, which is reached only after an ordinary look-up has raised.
    def __getattribute__(self, name: str) -> Any:
        contract, item = self
        return getattr(item if hasattr(item, name) else contract, name)
