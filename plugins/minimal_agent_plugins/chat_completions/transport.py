"""One POST through the openai SDK, with each way to fail turned into one of the kernel's errors.

Importing this module imports the SDK, which is slow: see `sdk.py`.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import aiohttp
import httpx2
import openai

from minimal_agent import ConfigError
from minimal_agent.llm import IncompleteReplyError, LLMError, ReplyTimeoutError, UnreachableError

from .backends import Target
from .failures import broken, quoted, refusal
from .pool import SharedPool

CONNECT_TIMEOUT = 10.0
_LINGER = 0.1
_SLICE = 1 << 20
_UNWRITTEN = "Can not write request body"  # aiohttp has no type for it

# The SDK's transport lets some of aiohttp's errors through as they are.
_NETWORK_ERRORS = (
    openai.APIConnectionError,
    httpx2.RequestError,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
)


class _IsolatedClient(openai.AsyncOpenAI):
    """Forgets what the SDK took from OPENAI_* variables, in the copies made by `with_options` too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("organization", "project", "admin_api_key", "webhook_secret"):
            setattr(self, name, options.get(name))
        self._custom_headers = options.get("default_headers") or {}

    @property
    def user_agent(self) -> str:
        return f"AsyncOpenAI/Python {openai.__version__}"


class Transport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._patience = min(CONNECT_TIMEOUT, target.timeout)
        kind = openai.AsyncOpenAI if target.backend == "openai" else _IsolatedClient
        try:
            self.client = kind(
                api_key=target.key or "not-needed",
                base_url=target.url,
                default_headers=target.headers,
                default_query=target.query,
                timeout=httpx2.Timeout(target.timeout, connect=self._patience, pool=self._patience),
                max_retries=0,
                http_client=SharedPool(),
            )
        except httpx2.InvalidURL:
            raise ConfigError(f"The base URL {target.url} is not a valid address. Correct it.") from None

    async def post(self, path: str, body: bytes, own: Mapping[str, str] | None = None) -> "Body":
        """Return when the reply's headers have come. The caller closes the result.

        `own` are headers for this request alone.
        """
        try:
            return await self._post(path, body, own)
        except IncompleteReplyError as error:
            if _UNWRITTEN not in str(error):
                raise
        # llama.cpp closes a kept socket just after a stream. The server never had this request.
        return await self._post(path, body, own)

    async def _post(self, path: str, body: bytes, own: Mapping[str, str] | None) -> "Body":
        content: bytes | AsyncIterator[bytes] = body
        headers = dict(own or {})
        if len(body) > _SLICE:
            # aiohttp warns that a large body written at once holds up the loop.
            content, headers["Content-Length"] = _slices(body), str(len(body))
        try:
            # aiohttp's own clock starts only once the server has taken the whole request.
            async with asyncio.timeout(self._target.timeout + self._patience):
                response = await self.client.post(
                    path, content=content, cast_to=httpx2.Response, stream=True, options={"headers": headers}
                )
        except openai.APIStatusError as error:
            failure = refusal(self._target, error.response.content, error.status_code, error.response.headers)
        except _NETWORK_ERRORS as error:
            failure = _network_failure(self._target, error)
        else:
            return Body(self._target, response)
        # Raised out here so that the SDK's error, which can quote the key, is not chained to it.
        raise failure


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _SLICE):
        yield body[start : start + _SLICE]


class Body:
    """A successful reply's bytes, as they come."""

    def __init__(self, target: Target, response: httpx2.Response) -> None:
        self._target = target
        self._response = response
        self._blocks = response.aiter_bytes()

    async def read(self) -> bytes:
        """The next block, which is empty at the end."""
        try:
            return await anext(self._blocks, b"")
        except _NETWORK_ERRORS as error:
            failure = _network_failure(self._target, error)
        raise failure

    async def linger(self) -> None:
        """Give the server a moment to end a reply that is complete, so that its socket can be used again."""
        with suppress(LLMError, TimeoutError):
            async with asyncio.timeout(_LINGER):
                await self.read()

    async def aclose(self) -> None:
        with suppress(*_NETWORK_ERRORS):
            await self._blocks.aclose()
            await self._response.aclose()


def _network_failure(target: Target, error: BaseException) -> LLMError:
    # The wrappers call a dropped connection a timeout, so aiohttp's own error decides.
    while isinstance(error, openai.APIConnectionError | httpx2.RequestError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, aiohttp.ClientSSLError):
        cause = str(error.__cause__ or error)
        fix = "Check that it speaks https. To trust a private authority, set SSL_CERT_FILE."
    elif isinstance(error, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
        cause = f"the proxy failed: {error}"
        fix = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list the host in NO_PROXY."
    elif isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error.__cause__ or error)
        fix = "Check the base URL and the network, and that the server is running."
    elif isinstance(error, TimeoutError):
        return ReplyTimeoutError(
            f"{target.url} sent nothing for {target.timeout:g} s. "
            "If the model needs longer, raise OPENAI_TIMEOUT or timeout=."
        )
    else:
        return broken(target, f"broke off ({quoted(target, str(error) or type(error).__name__)})")
    return UnreachableError(f"Cannot connect to {target.url}: {quoted(target, cause).rstrip('.')}. {fix}")
