"""The only ambient state: the run that the current task works for, or was started by."""

import os
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._engine.loop.run import Run

running: ContextVar["Run | None"] = ContextVar("minimal_agent_run", default=None)
started_by: ContextVar["Run | None"] = ContextVar("minimal_agent_started_by", default=None)
"""In a session's background work, which is no part of any run: the run that pays for its model calls."""


def _forget() -> None:
    """In a fork. The run, its loop and its session's lease stay with the parent."""
    running.set(None)
    started_by.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
