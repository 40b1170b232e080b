"""pydantic-ai's errors, as those by which minimal_agent retries, falls back and compacts."""

import re
from collections.abc import Iterable

from pydantic_ai import exceptions as theirs

from minimal_agent import ConfigError, llm
from minimal_agent.errors import MinimalAgentError

_SHOWN = 600
_KINDS: dict[type[Exception], type[llm.LLMError]] = {
    theirs.ModelQuotaExceededError: llm.QuotaError,
    theirs.ModelRateLimitError: llm.RateLimitError,
    theirs.ModelAuthenticationError: llm.AuthenticationError,
    theirs.ModelContextWindowExceededError: llm.ContextOverflowError,
    theirs.ModelRequestRejectedError: llm.BadRequestError,
    theirs.ContentFilterError: llm.BadRequestError,
    theirs.ModelUnavailableError: llm.ServerError,
    theirs.ModelServerError: llm.ServerError,
}
_STATUSES: dict[int, type[llm.LLMError]] = {
    401: llm.AuthenticationError,
    402: llm.QuotaError,
    403: llm.AuthenticationError,
    408: llm.ServerError,
    409: llm.ServerError,
    429: llm.RateLimitError,
}


def translate(error: Exception, model: str, secrets: Iterable[str], has_left: bool) -> MinimalAgentError:
    """`has_left` is whether the request was let out, and so may be billed."""
    if isinstance(error, MinimalAgentError):
        return error
    said = str(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        said = said.replace(secret, "***")
    said = "".join(each if each.isprintable() else " " for each in said[:_SHOWN])
    message = f"The call to {model} through pydantic-ai failed: {said or type(error).__name__}"
    if isinstance(error, theirs.UserError) and not isinstance(error, theirs.ModelAPIError):
        return ConfigError(message)
    if not has_left and type(error).__module__ in ("botocore.exceptions", "google.auth.exceptions"):
        is_about_credentials = re.search("Credential|Token|Refresh", type(error).__name__)
        return llm.AuthenticationError(message) if is_about_credentials else ConfigError(message)
    status = getattr(error, "status_code", None)
    return _kind(error, status, has_left)(
        message, status=status, retry_after=getattr(error, "retry_after", None)
    )


def _kind(error: Exception, status: int | None, has_left: bool) -> type[llm.LLMError]:
    for their_kind, kind in _KINDS.items():
        if isinstance(error, their_kind):
            return kind
    if status and status >= 300:
        return _STATUSES.get(status, llm.ServerError if status >= 500 else llm.BadRequestError)
    if isinstance(error, theirs.ModelConnectionError):
        if error.phase in ("pool", "connect") or not has_left:
            return llm.UnreachableError
        if isinstance(error, theirs.ModelTimeoutError):
            return llm.ReplyTimeoutError
    return llm.IncompleteReplyError if has_left else llm.BadRequestError
