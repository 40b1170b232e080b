"""What a connection needs of any way to reach a server."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Protocol

from minimal_agent.llm import AuthenticationError, LLMError

from .backends import Target
from .failures import quoted, refusal

CONNECT_TIMEOUT = 10.0
LINGER = 0.1
MAX_ERROR_BYTES = 1 << 16


class Body(Protocol):
    """A reply's bytes, as they come."""

    async def read(self) -> bytes:
        """The next block, which is empty at the end."""

    async def linger(self) -> None:
        """Give the server a moment to end a reply that is complete, so that its socket can be used again."""

    def close(self) -> None:
        """The socket of a reply that has not ended is dropped, so that the model stops."""


class Sender(ABC):
    """Sends a request's bytes unchanged, and turns each way to fail into one of the kernel's errors."""

    @abstractmethod
    async def post(self, path: str, body: bytes, own: Mapping[str, str] | None = None) -> Body:
        """Return when the headers of a successful reply have come. The caller closes the result.

        `path` is percent-encoded already. `own` are headers for this request alone.
        """


async def error_text(body: Body) -> bytes:
    """As much of an error as is worth reading. Its status counts even if the rest breaks off."""
    data = b""
    with closing(body), suppress(LLMError):
        while len(data) < MAX_ERROR_BYTES and (block := await body.read()):
            data += block
    return data


def is_stale(error: LLMError) -> bool:
    """Whether a new credential may get past this refusal. AWS answers an expired one with 403."""
    return error.status == 401 or (error.status == 403 and "expired" in str(error).lower())


def failed_reply(
    target: Target, source: str | None, said: bytes, status: int, headers: Mapping[str, str]
) -> LLMError:
    """The error for a reply's status. `source` is where the credential came from, if it is no fixed key."""
    failure = refusal(target, said, status, headers)
    if not (source and isinstance(failure, AuthenticationError)):
        return failure
    words = quoted(target, said.decode("utf-8", "replace")).rstrip(".")
    return AuthenticationError(
        f"{target.url} refused the credential from {source} (HTTP {status}): {words}. "
        f"Check that it is current, and may use {target.model!r}.",
        status=status,
    )
