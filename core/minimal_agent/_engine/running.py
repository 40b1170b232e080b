"""The run that the current task works for, or was started by."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, cast

from .._model import host

if TYPE_CHECKING:
    from .loop.run import Run

# The gateway reads these, and knows only a protocol. The engine alone sets them, and always to a `Run`.
running = cast("ContextVar[Run | None]", host.running)
started_by = cast("ContextVar[Run | None]", host.started_by)
