"""Replay, for programs, tests and other plugins."""

from .player import replay
from .report import Difference, Replay, ReplayError
from .testing import assert_replays

__all__ = ["Difference", "Replay", "ReplayError", "assert_replays", "replay"]
