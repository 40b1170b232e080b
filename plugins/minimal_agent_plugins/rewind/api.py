"""Rewinding, for front ends and programs."""

from .config import RewindConfig
from .git import RewindError
from .journal import Branch
from .locks import WorkspaceBusyError
from .plan import Plan
from .restore import Change, Untouched
from .rewinder import Rewinder

__all__ = [
    "Branch",
    "Change",
    "Plan",
    "RewindConfig",
    "RewindError",
    "Rewinder",
    "Untouched",
    "WorkspaceBusyError",
]
