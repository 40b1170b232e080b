"""Why a model call failed, in the same terms for every provider."""

from ..errors import MinimalAgentError
from .replies import Usage


class LLMError(MinimalAgentError):
    """A model call failed. `status` is the HTTP status, and `retry_after` is in seconds."""

    retryable: bool = False
    maybe_billed: bool = False
    """Whether the provider may have done, and charged for, the work."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class AuthenticationError(LLMError):
    """The key is wrong, or may not use this model."""


class CredentialError(AuthenticationError):
    """No credential could be had, so nothing was sent. A fallback may have its own."""


class BadRequestError(LLMError):
    """The provider will not accept this request."""

    feedback: str | None = None
    """If the provider rejected the model's reply instead: why, in words that the model can act on."""


class ContextOverflowError(BadRequestError):
    """The request does not fit the model's window."""


class QuotaError(LLMError):
    """The account is out of credit. Waiting does not help."""


class RateLimitError(LLMError):
    """Too many requests or tokens in too short a time."""

    retryable = True


class ServerError(LLMError):
    """The provider failed, or is overloaded."""

    retryable = True


class UnreachableError(LLMError):
    """No connection was made, so nothing was sent."""

    retryable = True


class IncompleteReplyError(LLMError):
    """The reply broke off, or could not be read."""

    retryable = True
    maybe_billed = True


class ReplyTimeoutError(IncompleteReplyError):
    """The server went silent."""


class OutputValidationError(LLMError, ValueError):
    """The model's answer does not fit the schema that was asked for, or a validator kept refusing it."""

    text: str = ""
    """The last answer, as the model wrote it."""
    usage: Usage | None = None
    """Of the whole run."""
