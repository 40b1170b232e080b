"""Getting a result back whole."""

from .step import Offloaded, whole

__all__ = ["Offloaded", "whole"]
