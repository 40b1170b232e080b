"""The only ambient state: the run that the current task works for."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..loop.run import Run

running: ContextVar["Run | None"] = ContextVar("minimal_agent_run", default=None)
