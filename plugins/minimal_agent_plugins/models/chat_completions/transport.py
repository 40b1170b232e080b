"""One POST, with each way to fail turned into one of the kernel's errors.

It goes straight to aiohttp: the openai SDK would add as much CPU as the rest of a step, and half a second
to the first one.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from minimal_agent import ConfigError
from minimal_agent.llm import (
    AuthenticationError,
    IncompleteReplyError,
    LLMError,
    ReplyTimeoutError,
    UnreachableError,
)

from .backends import Target
from .credentials import Credentials, Masked, fetched
from .failures import broken, quoted
from .pool import POOL
from .sending import CONNECT_TIMEOUT, LINGER, Body, Sender, error_text, failed_reply, is_stale

_SLICE = 1 << 18
_MARGIN = 0.25
"""Seconds by which a failure to connect comes before the server's silence, which may be billed."""
_UNWRITTEN = "Can not write request body"  # aiohttp has no type for it
_NETWORK_ERRORS = aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError


class Transport(Sender):
    def __init__(self, target: Target, credentials: Credentials | None = None) -> None:
        self._credentials = credentials
        self._masked = Masked(target)
        self._target = target
        patience = min(CONNECT_TIMEOUT, target.timeout)
        self._timeout = aiohttp.ClientTimeout(connect=patience, ceil_threshold=math.inf)
        self._headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "user-agent": "minimal-agent",
            **({} if credentials else {"authorization": f"Bearer {target.key or 'not-needed'}"}),
            **target.headers,
        }
        self._urls: dict[str, URL] = {}
        try:
            self._origin = URL(target.url).origin()
        except ValueError:
            raise ConfigError(f"The base URL {target.url} is not a valid address. Correct it.") from None

    async def post(self, path: str, body: bytes, own: Mapping[str, str] | None = None) -> Body:
        try:
            return await self._post(path, body, own)
        except IncompleteReplyError as error:
            # llama.cpp closes a kept socket just after a stream. The server never had this request.
            if _UNWRITTEN not in str(error):
                raise
        except AuthenticationError as error:
            if not (self._credentials and is_stale(error)):
                raise
            self._credentials.forget()
        return await self._post(path, body, own)

    async def _post(self, path: str, body: bytes, own: Mapping[str, str] | None) -> Body:
        target, pool = self._target, await POOL.get()
        if path not in self._urls:
            self._urls[path] = URL(str(URL(target.url)).rstrip("/") + path, encoded=True).with_query(
                target.query
            )
        route = (await pool.route(self._origin)).copy()
        headers = {**self._headers, **(own or {})}
        if self._credentials:
            signing = self._credentials.headers(str(self._urls[path]), headers, body)
            signed = await fetched(self._credentials.source, signing, target.timeout)
            self._masked.add(signed)
            headers |= signed
        headers = route["headers"] = headers | route.get("headers", {})
        content: bytes | AsyncIterator[memoryview] = body
        if len(body) > _SLICE:
            # Written at once, it would be copied to follow the headers, and hold up the loop.
            content, headers["content-length"] = _slices(body), str(len(body))
        try:
            async with asyncio.timeout(target.timeout + _MARGIN):
                response = await pool.session.post(
                    self._urls[path],
                    data=content,
                    timeout=self._timeout,
                    # A redirect would carry the prompt, and any key in a custom header, to another host.
                    allow_redirects=False,
                    **route,
                )
        except _NETWORK_ERRORS as error:
            failure = _network_failure(target, error)
        else:
            reply = _Body(target, response)
            if response.status < 300:
                return reply
            source = self._credentials.source if self._credentials else None
            failure = failed_reply(target, source, await error_text(reply), response.status, response.headers)
        # Raised out here so that aiohttp's error, which holds the request's headers, is not chained to it.
        raise failure


async def _slices(body: bytes) -> AsyncIterator[memoryview]:
    view = memoryview(body)
    yield view[:1]  # the first one is copied
    for start in range(1, len(body), _SLICE):
        yield view[start : start + _SLICE]


class _Body:
    """It times the server's silence itself, since aiohttp's `sock_read` makes a timer for every packet."""

    def __init__(self, target: Target, response: aiohttp.ClientResponse) -> None:
        self._target = target
        self._response = response
        self._deadline: float | None = None
        """Of the read that is waiting."""
        self._timer: asyncio.TimerHandle | None = None
        self._timed_out = False

    async def read(self) -> bytes:
        content = self._response.content
        self._deadline = time.monotonic() + self._target.timeout
        if not (self._timer or content.is_eof()):
            self._watch()
        try:
            return await content.readany()
        except _NETWORK_ERRORS as error:
            failure = _network_failure(self._target, TimeoutError() if self._timed_out else error)
        finally:
            self._deadline = None
        raise failure

    def _watch(self, received: int | None = None) -> None:
        """Called again at the deadline. Bytes that a busy loop has only just taken in are in time."""
        self._timer = None
        if self._deadline is None:
            return
        left, total = self._deadline - time.monotonic(), self._response.content.total_bytes
        if left <= 0 and total == received:
            self._timed_out = True
            self._response.close()
        else:
            self._timer = asyncio.get_running_loop().call_later(left, self._watch, total)

    async def linger(self) -> None:
        if not self._response.content.is_eof():
            with suppress(LLMError, TimeoutError):
                async with asyncio.timeout(LINGER):
                    await self.read()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._response.release()


def _network_failure(target: Target, error: BaseException) -> LLMError:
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
