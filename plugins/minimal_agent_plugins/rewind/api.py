"""Rewinding, for front ends and programs."""

from .changes import Change, Untouched
from .config import RewindConfig
from .git import RewindError
from .journal import Branch, list_branches
from .locks import WorkspaceBusyError
from .past_files import CopiedFiles, FileChange, PastFiles, file_changes
from .plan import PlanChangedError, RewindPlan
from .rewinder import Rewinder

__all__ = [
    "Branch",
    "Change",
    "CopiedFiles",
    "FileChange",
    "PastFiles",
    "PlanChangedError",
    "RewindConfig",
    "RewindError",
    "RewindPlan",
    "Rewinder",
    "Untouched",
    "WorkspaceBusyError",
    "file_changes",
    "list_branches",
]
