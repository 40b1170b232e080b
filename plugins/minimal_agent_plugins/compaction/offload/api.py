"""Getting a result back whole."""

from .step import Offloaded, whole, whole_from

__all__ = ["Offloaded", "whole", "whole_from"]
