"""Typed events, and the bus that carries them."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .bus import Bus, Consumer
    from .events import (
        AgentEnded,
        AgentSpawned,
        CallCharged,
        CallFailed,
        CallRequested,
        CallResponded,
        ConsumerFailed,
        Delta,
        Event,
        MessageAdded,
        QuestionAnswered,
        QuestionAsked,
        QueueChanged,
        Rewound,
        RunEnded,
        RunStarted,
        SessionCreated,
        SessionHalted,
        SessionLoaded,
        SourceFailed,
        ToolEnded,
        ToolStarted,
    )
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".bus": "Bus Consumer",
            ".events": "AgentEnded AgentSpawned CallCharged CallFailed CallRequested CallResponded "
            "ConsumerFailed Delta Event MessageAdded QuestionAnswered QuestionAsked "
            "QueueChanged Rewound RunEnded RunStarted SessionCreated SessionHalted "
            "SessionLoaded SourceFailed ToolEnded ToolStarted",
        },
    )

__all__ = [
    "AgentEnded",
    "AgentSpawned",
    "Bus",
    "CallCharged",
    "CallFailed",
    "CallRequested",
    "CallResponded",
    "Consumer",
    "ConsumerFailed",
    "Delta",
    "Event",
    "MessageAdded",
    "QuestionAnswered",
    "QuestionAsked",
    "QueueChanged",
    "Rewound",
    "RunEnded",
    "RunStarted",
    "SessionCreated",
    "SessionHalted",
    "SessionLoaded",
    "SourceFailed",
    "ToolEnded",
    "ToolStarted",
]
