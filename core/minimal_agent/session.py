"""Sessions: their log, their store, and the questions that they ask."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
