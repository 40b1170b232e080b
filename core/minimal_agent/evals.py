"""Evals: cases that are run, checked and compared, and that cost nothing to repeat."""

from ._values.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
