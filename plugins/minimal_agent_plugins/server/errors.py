"""Errors as responses: a status and a sentence."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fastapi import Request
from fastapi.exceptions import RequestValidationError

from minimal_agent import Agent, ConfigError, SessionBusyError, SessionConfigMismatchError, SessionHaltedError
from minimal_agent.audit import CallRecordNotFoundError
from minimal_agent.config import user_dir
from minimal_agent.errors import UnavailableError
from minimal_agent.llm import LLMError
from minimal_agent.session import InboxFullError, SessionNotFoundError

from .api import JSON
from .live.approving import ApprovalNotAllowedError
from .owners import owner_of

_STATUS = (
    (SessionNotFoundError | CallRecordNotFoundError, 404),
    (SessionBusyError | SessionConfigMismatchError, 409),
    (ApprovalNotAllowedError, 403),
    (InboxFullError, 429),
    (SessionHaltedError | UnavailableError, 503),
    (LLMError, 502),
    (ConfigError, 400),
)


async def explain(request: Request, error: Exception) -> JSON:
    if isinstance(error, RequestValidationError):
        # Without the input, which may be huge.
        faults = [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()[:20]]
        return JSON({"detail": faults}, 422)
    status = next((status for kind, status in _STATUS if isinstance(error, kind)), 409)
    detail = str(error)
    with suppress(ConfigError):
        if owner_of(request) is None:
            return JSON({"detail": detail}, status)
    return JSON({"detail": _without_paths(detail, request.app.agents.values())}, status)


def _without_paths(text: str, agents: Iterable[Agent]) -> str:
    names: dict[Path | None, str] = {user_dir(): "(settings)"}
    for agent in agents:
        names |= {agent.session_manager.base_dir: "(sessions)", agent.workspace_root: "(workspace)"}
    for path in sorted(filter(None, names), key=lambda path: len(path.parts), reverse=True):
        if path != path.parent:
            text = text.replace(str(path), names[path])
    return text
