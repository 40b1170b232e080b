"""Agents, and the sessions that they make."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
