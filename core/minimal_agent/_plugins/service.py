"""How a plugin offers an implementation of a protocol."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from attrs import frozen

from ..errors import ConfigError

if TYPE_CHECKING:
    from .._config.layers import Config


@frozen
class Service:
    """An implementation of a protocol, which components receive by naming the protocol."""

    protocol: type
    implementation: object
    """A class for the container to build, or a ready object."""
    when: "Callable[[Config], bool] | None" = None
    """If given, the offer stands only under settings for which this is true."""
    in_memory: object = None
    """If given, it is the implementation for an agent whose sessions are in memory, and writes no file."""


def check_service_keys(keys: Iterable[object]) -> None:
    for key in keys:
        if not callable(key) or key in (str, int, float, bool, bytes, list, dict, tuple, set):
            raise ConfigError(
                f"services: {key!r} cannot be a key, since parameters get a service by its type. "
                "Use a class of your own, or a typing.NewType."
            )
