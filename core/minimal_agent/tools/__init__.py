"""Writing tools, guarding them and running them."""

from .._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
