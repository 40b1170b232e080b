"""`session.json`: who made a session, and its totals."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .._values.codec import load
from .._values.replies import Usage
from ..errors import SessionFormatError
from .owners import ANY_OWNER, AnyOwner, Owner, no_such_session, owner_name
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
    questions: list[dict[str, Any]] = Field(default_factory=list)
    """Those that wait for an answer."""
    forked_from: str | None = None
    owner: str | None = None
    """Whose it is. None is the shared space."""
    asked_by: str | None = None
    """The session whose tool or guardrail made it with `ask`. A user's list of chats leaves it out."""
    thread: str | None = None
    """A hash of the name that a protocol's client gave it, where the store has no folder to note that in."""


class Head(BaseModel):
    """As much of it as picks and orders the sessions of a list."""

    model_config = ConfigDict(defer_build=True)

    updated_at: datetime
    status: str | None = None


def read_head(raw: bytes) -> Head | None:
    try:
        return Head.model_validate_json(raw)
    except ValidationError:
        return None


def read_meta(
    reader: RecordsReader,
    session_id: str,
    raw: bytes | None = None,
    owner: Owner | AnyOwner | None = ANY_OWNER,
) -> SessionMeta:
    """`raw` is the document, if that has been read already. Another owner's session is not found."""
    wanted = owner if owner is ANY_OWNER else owner_name(owner)
    raw = raw or reader.read(META)
    if not raw and not reader.read("messages.jsonl"):
        raise no_such_session(session_id, owner)
    data = load(raw) or {}
    is_newer = isinstance(data.get("format"), int) and data["format"] > FORMAT
    meta = None if is_newer else _parse(reader, session_id, data)
    if wanted is not ANY_OWNER and wanted != (meta.owner if meta else data.get("owner")):
        raise no_such_session(session_id, owner)
    if is_newer:
        raise SessionFormatError(
            f"Session {session_id} has format {data['format']}, and this version reads up to {FORMAT}. "
            "Upgrade minimal-agent to open it."
        )
    if meta is None:
        raise SessionFormatError(f"Session {session_id} has a damaged {META}. Its transcript is untouched.")
    return meta


def _parse(reader: RecordsReader, session_id: str, data: dict[str, Any]) -> SessionMeta | None:
    with suppress(ValidationError):
        # The folder's name is the id, so that a copy is a session of its own.
        return SessionMeta.model_validate(data | {"session_id": session_id})
    # The journal's first record repeats the identity for this case.
    first, *later = reader.read("journal.jsonl").split(b"\n")
    match load(first):
        case {"type": "session", "data": dict(identity)} if identity.get("format") == FORMAT:
            for line in later:
                match load(line):
                    case {"type": "adopted", "data": {"now": {"owner": assigned}}}:
                        identity["owner"] = assigned
            return SessionMeta.model_validate(identity | {"session_id": session_id})
    return None
