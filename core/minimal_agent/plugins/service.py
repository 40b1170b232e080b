"""How a plugin offers an implementation of a protocol."""

from attrs import frozen


@frozen
class Service:
    protocol: type
    implementation: object
    """A class for the container to build, or a ready object."""
