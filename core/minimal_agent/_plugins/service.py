"""How a plugin offers an implementation of a protocol."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from attrs import frozen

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
