"""Why a credential could not be had. A library's own words may hold a secret, so only codes are told."""

import re
from collections.abc import Mapping

from minimal_agent.llm import CredentialError, LLMError, UnreachableError

LOGINS = {
    "bedrock": "Run `aws sso login`, or set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, "
    "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "vertex": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
}
_OUTAGE_CODES = "temporarily_unavailable|server_error|internal_failure|UNAVAILABLE"
_CODE = re.compile(
    r"\b(?:AADSTS\d{4,9}|invalid_(?:grant|client|scope|request|target)|unauthorized_client|access_denied"
    rf"|PERMISSION_DENIED|UNAUTHENTICATED|{_OUTAGE_CODES})\b"
)
_OUTAGE_CODE = re.compile(rf"{_OUTAGE_CODES}|Throttling\w*|IDPCommunicationError")
# By name, since each library has its own classes and may not be installed.
_NETWORK_CLASS = re.compile(
    r"Timeout|(Connect|Connection|Transport|HTTPClient|ServiceRequest|ServiceResponse)Error"
)
_NETWORK_WORDS = re.compile(r"timed out|Failed to (establish|resolve '|connect)|Connection (aborted|reset)")
_FILE_ERRORS = FileNotFoundError, PermissionError


def unavailable(source: str, error: BaseException, login: str = "", status: int | None = None) -> LLMError:
    """`login` says how to sign in. `status` is the token service's, for a library that drops it."""
    causes = _causes(error)
    status = status or next(filter(None, map(_status, causes)), None)
    codes = list(dict.fromkeys(code for each in causes for code in _codes(each)))
    named = next((each for each in causes if type(each).__name__ != "OpenAIError"), error)
    kinds = dict.fromkeys(type(each).__name__ for each in (named, causes[-1]))
    facts = [*([f"HTTP {status}"] if status else []), *codes] or list(kinds)
    message = f"No credential came from {source}: {', '.join(facts)}."
    if any(map(_OUTAGE_CODE.fullmatch, codes)) or (status and (status >= 500 or status in (408, 429))):
        return UnreachableError(f"{message} The token service is failing or busy. Try again later.")
    if not (status or codes) and any(map(_is_unanswered, causes)):
        return UnreachableError(f"{message} No proper answer came. Check the network, or try again later.")
    if "invalid_grant" in codes:
        advice = f"The login or identity token has expired, or is not accepted. {login}"
    elif status or codes:
        advice = "The token service refused. Check the identity's secret, and what it is allowed."
    elif any(isinstance(each, _FILE_ERRORS) for each in causes):
        advice = "A file that it needs cannot be read."
    else:
        advice = login or "Try it by itself to see why."
    return CredentialError(f"{message} {advice}".rstrip())


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        if isinstance(cause, LLMError):  # the refusal that this renewal follows
            break
        causes.append(cause)
    return causes


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(response, "status_code", None) or getattr(error, "status_code", None)
    return status if isinstance(status, int) and status >= 400 else None


def _codes(error: BaseException) -> list[str]:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):
        code = str(response.get("Error", {}).get("Code"))
        return [code] if code != "None" and re.fullmatch(r"[A-Za-z]{3,50}", code) else []
    return _CODE.findall(str(error))


def _is_unanswered(error: BaseException) -> bool:
    if any(_NETWORK_CLASS.search(kind.__name__) for kind in type(error).__mro__):
        return True
    if type(error).__name__ == "OAuthError":  # with no code, it is a gateway's page
        return True
    return getattr(error, "retryable", False) is True or bool(_NETWORK_WORDS.search(str(error)))
