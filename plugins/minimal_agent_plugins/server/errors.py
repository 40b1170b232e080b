"""Errors as responses: a status and a sentence."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError

from minimal_agent import ConfigError, SessionBusyError, SessionConfigMismatchError, SessionHaltedError
from minimal_agent.audit import CallRecordNotFoundError
from minimal_agent.errors import UnavailableError
from minimal_agent.llm import LLMError
from minimal_agent.session import InboxFullError, SessionNotFoundError

from .api import JSON

_STATUS = (
    (SessionNotFoundError | CallRecordNotFoundError, 404),
    (SessionBusyError | SessionConfigMismatchError, 409),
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
    return JSON({"detail": str(error)}, status)
