"""When to try a call again. Providers never retry by themselves."""

import random

from .._values.model_errors import CredentialError, LLMError, QuotaError

DEFAULT_RETRIES = 3
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 8.0
LONGEST_RETRY_AFTER = 300.0
COOLDOWN_SECONDS = 60.0


def worth_a_fallback(error: BaseException) -> bool:
    """Another model can get past an outage, an empty account or a failed sign-in, but not a bad request."""
    # By its class, since a server that forbids a retry speaks only for itself.
    return isinstance(error, QuotaError | CredentialError) or (
        isinstance(error, LLMError) and type(error).retryable
    )


def pause_before_retry(error: BaseException, attempt: int, max_retries: int) -> float | None:
    """Seconds to wait after a failed attempt, counted from 0. None means give up."""
    if not isinstance(error, LLMError) or not error.retryable or attempt >= max_retries:
        return None
    if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return None
    backoff = min(FIRST_PAUSE * 2.0**attempt, LONGEST_PAUSE) * random.uniform(0.5, 1)
    return max(backoff, error.retry_after or 0)
