"""What a server's refusal means, and what to do about it."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from minimal_agent.errors import scrub_credentials
from minimal_agent.llm import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    IncompleteReplyError,
    LLMError,
    QuotaError,
    RateLimitError,
    ServerError,
)
from minimal_agent_plugins._shared.text import shortened

from .backends import Target
from .wire import as_amount, as_object, as_text, load
from .wording import says, status_named

_READ = 4000  # characters of an error that are searched
_SHOWN = 600


def refusal(
    target: Target, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
) -> LLMError:
    """The error for a failed reply's body, parsed or not. One that came inside a 200 has no status."""
    headers = headers or {}
    error = _error(body)
    said = _said(error)
    names = _names(error)
    status = status or _status(error, names)
    if says("bad_reply", names):
        return _bad_reply(target, status, quoted(target, said or names).rstrip("."))
    kind, cause, fix = _diagnose(target, status, f"{names} {said[:_READ].lower()}")
    if status and 300 <= status < 400:
        said = "Moved to " + headers.get("location", "an unnamed address").partition("?")[0]
    detail = quoted(target, said or names)
    message = f"{target.url} {cause}" + (f" (HTTP {status})" if status else "")
    message += f": {detail.rstrip('.')}. {fix}" if detail else f". {fix}"
    failure = kind(message, status=status, retry_after=_retry_after(headers))
    if headers.get("x-should-retry") == "false":
        failure.retryable = False
    return failure


def parse_reply(target: Target, data: bytes, kind_field: str) -> dict[str, Any]:
    """A reply or one of its events, unless it is an error. `kind_field` is where the format says so."""
    try:
        body = as_object(load(data))
    except ValueError:
        raise broken(target, "is cut off or is not valid JSON") from None
    if body.get("error") or body.get(kind_field) == "error":
        raise refusal(target, body)
    return body


def broken(target: Target, cause: str) -> IncompleteReplyError:
    return IncompleteReplyError(
        f"The reply from {target.url} {cause}. Try again; if it repeats, check the server and any proxy."
    )


def foreign(target: Target, body: bytes) -> BadRequestError:
    return BadRequestError(
        f"{target.url} did not answer as a model server does: "
        f"{quoted(target, body[:_READ].decode('utf-8', 'replace'))[:200]}. "
        "Check the base URL, which usually ends in /v1."
    )


def quoted(target: Target, text: str) -> str:
    """Someone else's words as one short, printable line that holds no secret."""
    for secret in sorted(target.secrets, key=len, reverse=True):
        # A placeholder key such as "x" must not eat the letters of other words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, "***", text)
    text = re.sub(r"://[^/\s@]{1,500}@", "://***@", scrub_credentials(text[:_READ]))
    return shortened("".join(c if c.isprintable() else " " for c in text), _SHOWN, "…")


def _bad_reply(target: Target, status: int | None, detail: str) -> BadRequestError:
    failure = BadRequestError(
        f"{target.url} rejected what {target.model!r} wrote: {detail}. Try again, or use another model.",
        status=status,
    )
    failure.feedback, failure.maybe_billed = detail, True
    return failure


def _diagnose(target: Target, status: int | None, text: str) -> tuple[type[LLMError], str, str]:
    if status == 402 or says("no_credit", text):
        return QuotaError, "says that the account is out of credit", "Add credit, or use another key."
    if says("spend_limit", text):
        return QuotaError, "says that the account is at its usage limit", "Raise it, or use another key."
    if status == 429:
        return RateLimitError, "is limiting requests", "Wait and try again, or send fewer at once."
    if status == 401 or says("bad_key", text):
        variables = " or ".join(filter(None, [target.key_variable, "LLM_BACKEND_API_KEY"]))
        cause = "refused the API key" if target.key else "wants an API key"
        return AuthenticationError, cause, f"Set {variables} to a key for this server."
    if status == 403:
        return AuthenticationError, "denied access", f"Check that the key may use {target.model!r}."
    if says("overflow", text) and not says("output_limit", text):
        cause = f"says that the request does not fit the context window of {target.model!r}"
        return ContextOverflowError, cause, "Start a new session, or use a model with a larger window."
    if status == 413:
        return BadRequestError, "says that the request is too large", "Send less at once."
    if says("bad_media", text):
        fix = f"Check it, and that {target.model!r} takes its type."
        return BadRequestError, "refused an attachment", fix
    if says("needs_responses", text):
        return BadRequestError, "refused the request", f'Set api = "responses" for {target.model!r}.'
    if status is None or status in (408, 409) or status >= 500:
        return ServerError, "failed", "Try again later, or check the server."
    if status < 400:
        return BadRequestError, "redirected the request", "Set the base URL to the server's real address."
    if status in (404, 405):
        fix = f"Check the model's name, {target.model!r}, and the base URL, which usually ends in /v1."
        return BadRequestError, "has no such model or path", fix
    return BadRequestError, "refused the request", f"Check the options and input given to {target.model!r}."


def _error(body: object) -> dict[str, object]:
    if isinstance(body, bytes):
        try:
            body = load(body)
        except ValueError:
            body = body.decode("utf-8", "replace")
    if isinstance(body, list) and body:  # Gemini wraps its error in a list
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    inner = body.get("error")
    return inner if isinstance(inner, dict) else {**body, "message": body.get("message") or inner}


def _names(error: Mapping[str, object]) -> str:
    names = [error.get(key) for key in ("code", "type", "status")]
    names.append(as_object(error.get("details")).get("error_code"))  # Anthropic
    return " ".join(as_text(name)[:100] for name in names).lower()


def _said(error: Mapping[str, object]) -> str:
    # OpenRouter's own message is "Provider returned error", with the cause under metadata.
    own = error.get("message") or error.get("detail") or error.get("Message")
    parts = (own, as_object(error.get("metadata")).get("raw"))
    return ": ".join(str(part) for part in parts if part)


def _status(error: Mapping[str, object], names: str) -> int | None:
    for key in ("code", "status", "status_code"):
        if 400 <= (number := as_amount(error.get(key)) or 0) < 600:
            return int(number)
    return status_named(names)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := as_amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    text = headers.get("retry-after", "")
    if (seconds := as_amount(text)) is not None:
        return seconds
    try:
        date = parsedate_tz(text)
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
