"""Replay, for programs, tests and other plugins."""

from .player import assert_replays, replay
from .report import Difference, Replay, ReplayError

__all__ = ["Difference", "Replay", "ReplayError", "assert_replays", "replay"]
