"""Messages, the `LLM` facade, and what a provider or a budget gate implements."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
