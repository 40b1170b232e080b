"""The only ambient state: the run that the current task works for."""

import os
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..loop.run import Run

running: ContextVar["Run | None"] = ContextVar("minimal_agent_run", default=None)

if hasattr(os, "register_at_fork"):
    # The run, its loop and its session's lease stay with the parent.
    os.register_at_fork(after_in_child=lambda: running.set(None))
