"""All that Temporal is told of a session."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SessionRef:
    key: int
    id: str
    database: str
    """The random id of the database that it is in."""


@dataclass(frozen=True)
class WorkflowInput:
    session: SessionRef
    takeover_seconds: float


@dataclass(frozen=True)
class NextTurn:
    after: float | None = None
    """In how many seconds the session needs a worker again. None is when it gets mail."""
