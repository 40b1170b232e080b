"""Rewinding, for front ends and programs."""

from .changes import Change, Untouched
from .config import RewindConfig
from .git import RewindError
from .journal import Branch
from .locks import WorkspaceBusyError
from .plan import Plan, PlanChangedError
from .rewinder import Rewinder

__all__ = [
    "Branch",
    "Change",
    "Plan",
    "PlanChangedError",
    "RewindConfig",
    "RewindError",
    "Rewinder",
    "Untouched",
    "WorkspaceBusyError",
]
