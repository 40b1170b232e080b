"""Whose a session is. An owner is a non-empty string, and None is the shared space."""

from enum import Enum
from typing import Final
from uuid import UUID

from ..errors import ConfigError, SessionNotFoundError

MAX_OWNER_LENGTH = 256

Owner = str | int | UUID
"""What names an owner. It is kept as text, so `7` and `"7"` are the same owner."""


class AnyOwner(Enum):
    """The type of `ANY_OWNER`, which reaches every owner's sessions."""

    ANY_OWNER = "any owner"


ANY_OWNER: Final = AnyOwner.ANY_OWNER
"""As `owner=`, it reaches every owner's sessions and the shared ones. It is for the operator's tools."""


def owner_name(owner: object) -> str | None:
    """An owner as it is stored. Raises `ConfigError` for a value that names nobody in particular."""
    if owner is None:
        return None
    if isinstance(owner, Enum) and not isinstance(owner, AnyOwner):
        owner = owner.value
    if isinstance(owner, bool) or not isinstance(owner, Owner):
        raise ConfigError(
            f"An owner is a string, an int or a UUID, not {type(owner).__name__}. "
            "Give something that names one user for good, such as user.id."
        )
    name = str(owner)
    if not name.strip() or len(name) > MAX_OWNER_LENGTH or not name.isprintable():
        raise ConfigError(f"An owner's name has 1 to {MAX_OWNER_LENGTH} printable characters.")
    return name


def no_such_session(session_id: str, owner: Owner | AnyOwner | None) -> SessionNotFoundError:
    """The one error for a session that does not exist, and for another owner's."""
    advice = ""
    if owner is ANY_OWNER:
        advice = " List them with: minimal-agent sessions list"
    elif owner is None:
        advice = " One that has an owner is found only with its owner=."
    return SessionNotFoundError(f"There is no session {session_id!r}.{advice}")
