"""Context sources. Those that ship with the product live in plugins, and each is imported on first use."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
