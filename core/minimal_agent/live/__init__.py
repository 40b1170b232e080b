"""The live session API, which every front end uses."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .events import Idle, QuestionClosed, QuestionOpened, Snapshot, TurnFailed
    from .host import Host
    from .session import LiveSession
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".events": "Idle QuestionClosed QuestionOpened Snapshot TurnFailed",
            ".host": "Host",
            ".session": "LiveSession",
        },
    )

__all__ = ["Host", "Idle", "LiveSession", "QuestionClosed", "QuestionOpened", "Snapshot", "TurnFailed"]
