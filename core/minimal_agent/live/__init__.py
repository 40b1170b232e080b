"""The live session API, which every front end uses."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .events import Idle, QuestionClosed, QuestionOpened, Snapshot, TurnFailed
    from .feed import Feed
    from .host import Host
    from .runner import Runner, runner_of
    from .session import LiveSession
    from .shutdown import on_shutdown
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".events": "Idle QuestionClosed QuestionOpened Snapshot TurnFailed",
            ".feed": "Feed",
            ".host": "Host",
            ".runner": "Runner runner_of",
            ".session": "LiveSession",
            ".shutdown": "on_shutdown",
        },
    )

__all__ = [
    "Feed",
    "Host",
    "Idle",
    "LiveSession",
    "QuestionClosed",
    "QuestionOpened",
    "Runner",
    "Snapshot",
    "TurnFailed",
    "on_shutdown",
    "runner_of",
]
