"""Replay, for programs and other plugins."""

from .player import replay
from .report import Difference, Replay, ReplayError

__all__ = ["Difference", "Replay", "ReplayError", "replay"]
