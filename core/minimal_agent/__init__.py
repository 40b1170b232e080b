"""A small kernel for LLM agents, with every feature a plugin."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
