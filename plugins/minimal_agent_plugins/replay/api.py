"""Replays, reruns and cases from runs, for programs, tests and other plugins."""

from .player import assert_replays, replay
from .report import Difference, Replay, ReplayError
from .rerun.again import rerun
from .rerun.comparison import Rerun
from .rerun.new_case import AddedCase, add_case

__all__ = [
    "AddedCase",
    "Difference",
    "Replay",
    "ReplayError",
    "Rerun",
    "add_case",
    "assert_replays",
    "replay",
    "rerun",
]
