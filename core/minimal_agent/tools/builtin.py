"""The tools that ship with the product. They live in plugins, and each is imported on first use."""

from .._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
