"""Whom an agent works for."""

from .._engine.loop.run import Run
from .._engine.running import running, started_by
from .._storage.owners import Owner, no_such_session, owner_name
from .session import Session


def calling_run() -> Run | None:
    """The run whose tool, middleware or background work this is."""
    return running.get() or started_by.get()


def acting_owner(owner: Owner | None) -> str | None:
    """The owner that was given or, within a tool, the owner of the run that called the tool."""
    if owner is not None:
        return owner_name(owner)
    caller = calling_run()
    return caller.scope.view.owner if caller else None


def check_owner(session: Session, owner: Owner | None) -> Session:
    """Whoever holds an open session may use it, unless they name another owner than its own."""
    if owner is not None and owner_name(owner) != session.owner:
        raise no_such_session(session.session_id, owner)
    return session
