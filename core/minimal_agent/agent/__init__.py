"""Agents, and the sessions that they make."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from ..context.context import Context
    from ..context.store import MessageStore
    from ..errors import SessionConfigMismatchError
    from ..loop.options import RunOptions
    from ..loop.steps import RunOutcome, TurnStep
    from ..session.manager import SessionManager
    from ..session.meta import SessionMeta
    from ..session.scope import NullScope, RecordedScope, Scope
    from ..session.session import Session
    from ..session.view import SessionView, Transcript
    from .agent import Agent
    from .result import AskResult
    from .spec import AgentSpec
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "..context.context": "Context",
            "..errors": "SessionConfigMismatchError",
            "..loop.options": "RunOptions",
            "..loop.steps": "RunOutcome TurnStep",
            "..context.store": "MessageStore",
            "..session.manager": "SessionManager",
            "..session.meta": "SessionMeta",
            "..session.scope": "NullScope RecordedScope Scope",
            "..session.session": "Session",
            "..session.view": "SessionView Transcript",
            ".agent": "Agent",
            ".result": "AskResult",
            ".spec": "AgentSpec",
        },
    )

__all__ = [
    "Agent",
    "AgentSpec",
    "AskResult",
    "Context",
    "MessageStore",
    "NullScope",
    "RecordedScope",
    "RunOptions",
    "RunOutcome",
    "Scope",
    "Session",
    "SessionConfigMismatchError",
    "SessionManager",
    "SessionMeta",
    "SessionView",
    "Transcript",
    "TurnStep",
]
