"""`session.json`: who made a session, and its totals."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, ValidationError

from .._values.codec import load
from .._values.replies import Usage
from ..errors import SessionFormatError, SessionNotFoundError
from .store import RecordsReader

FORMAT = 1
META = "session.json"
DEFAULT_CONTEXT = "minimal_agent.agent.context.Context"


class SessionMeta(BaseModel):
    """What made a session, and its totals."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    session_id: str
    model: str
    backend: str
    created_at: datetime
    updated_at: datetime
    context_cls: str | None = DEFAULT_CONTEXT
    usage: Usage | None = None
    workspace_root: str | None = None
    format: int = 0
    """0 is a session that mini-agent-kit wrote."""
    agent: str | None = None
    title: str | None = None
    """The start of the first message, so that a list of sessions needs no transcript."""
    status: str | None = None
    """How the last run that ended did so."""
    forked_from: str | None = None


def read_meta(reader: RecordsReader, session_id: str, raw: bytes | None = None) -> SessionMeta:
    """`raw` is the document, if that has been read already."""
    raw = raw or reader.read(META)
    if not raw and not reader.read("messages.jsonl"):
        raise SessionNotFoundError(
            f"There is no session {session_id!r}. List them with: minimal-agent sessions list"
        )
    data = load(raw) or {}
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise SessionFormatError(
            f"Session {session_id} has format {data['format']}, and this version reads up to {FORMAT}. "
            "Upgrade minimal-agent to open it."
        )
    try:
        # The folder's name is the id, so that a copy is a session of its own.
        return SessionMeta.model_validate(data | {"session_id": session_id})
    except ValidationError:
        pass
    # The journal's first record repeats the identity for this case.
    match load(reader.read("journal.jsonl").partition(b"\n")[0]):
        case {"type": "session", "data": dict(identity)} if identity.get("format") == FORMAT:
            return SessionMeta.model_validate(identity | {"session_id": session_id})
    raise SessionFormatError(f"Session {session_id} has a damaged {META}. Its transcript is untouched.")
