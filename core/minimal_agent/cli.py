"""The `minimal-agent` command, and helpers for the plugins that add to it."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
