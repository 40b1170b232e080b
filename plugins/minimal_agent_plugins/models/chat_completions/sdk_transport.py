"""One POST through a client of the openai SDK: the user's own, or one made for Bedrock or Vertex."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import httpx2
import openai
from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent.llm import (
    AuthenticationError,
    CredentialError,
    Endpoint,
    LLMError,
    ReplyTimeoutError,
    UnreachableError,
)
from minimal_agent.plugins import PerLoop, off_loop

from .backends import Target
from .credentials import KeyFunction, Masked
from .failures import broken, quoted
from .pool import is_loopback
from .sdk import KeyFailure, cloud_client, http_client
from .sending import LINGER, MAX_ERROR_BYTES, Body, Sender, failed_reply, is_stale
from .token_errors import LOGINS, unavailable

# By name, since a client may be built on httpx or on httpx2.
_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol"}
_closing: set[asyncio.Task[None]] = set()


class SDKTransport(Sender):
    def __init__(self, endpoint: Endpoint, target: Target, source: str) -> None:
        self._endpoint = endpoint
        self._target = target
        self._source = source
        self._masked = Masked(target)

    @abstractmethod
    async def _client(self) -> openai.AsyncOpenAI: ...

    def _forget(self) -> None:
        """Drop any credential that is kept."""

    async def post(self, path: str, body: bytes, own: Mapping[str, str] | None = None) -> Body:
        try:
            return await self._post(path, body, own)
        except AuthenticationError as error:
            if not is_stale(error):
                raise
        self._forget()
        return await self._post(path, body, own)

    async def _post(self, path: str, body: bytes, own: Mapping[str, str] | None) -> Body:
        client = await self._client()
        azure = isinstance(client, openai.AsyncAzureOpenAI)
        if azure and path != "/responses" and "/deployments" not in client.base_url.path:
            # The SDK would find the model in the body, but does not look into bytes.
            path = f"/deployments/{quote(self._target.model, safe='')}{path}"
        options: openai.RequestOptions = {
            "headers": {**self._endpoint.headers, **(own or {})},
            "max_retries": 0,
            "follow_redirects": False,
            "security": {"bearer_auth": True},  # and so never the client's admin key
        }
        if self._endpoint.timeout:
            options["timeout"] = self._endpoint.timeout
        try:
            response = await client.post(
                path, cast_to=httpx2.Response, content=body, options=options, stream=True
            )
        except (LLMError, ConfigError):
            raise
        except Exception as error:
            failure = self._failure(error)
        else:
            assert not isinstance(response, openai.AsyncStream)
            self._masked.add(response.request.headers)
            return _Body(self._target, response)
        # Raised out here so that the SDK's error, which holds the request's headers, is not chained to it.
        raise failure

    def _failure(self, error: Exception) -> Exception:
        target = self._target
        if isinstance(error, KeyFailure):
            ours: Exception = error.args[0]
            return ours
        if isinstance(error, RuntimeError) and "event loop" in str(error).lower():
            # That socket is gone now, so a retry gets a new one.
            return broken(target, "was lost on a socket that the client kept from another event loop")
        if isinstance(error, openai.APIError):
            self._masked.add(error.request.headers)
        if isinstance(error, openai.APIStatusError):
            said = error.response.content[:MAX_ERROR_BYTES]
            return failed_reply(target, self._source, said, error.status_code, error.response.headers)
        if isinstance(error, openai.APIConnectionError):
            if error.__cause__ is None and isinstance(error, openai.APITimeoutError):
                return unavailable(self._source, TimeoutError())
            return _network_failure(target, error.__cause__ or error)
        cause = error.__cause__ or error.__context__
        if isinstance(error, openai.OpenAIError) and (cause is None or isinstance(cause, LLMError)):
            return CredentialError(f"No credential came from {self._source}: {quoted(target, str(error))}")
        return unavailable(self._source, error, LOGINS.get(target.backend, ""))


class BorrowedTransport(SDKTransport):
    def __init__(self, endpoint: Endpoint, target: Target) -> None:
        super().__init__(endpoint, target, f"the {type(endpoint.client).__name__} client")

    async def _client(self) -> openai.AsyncOpenAI:
        client: openai.AsyncOpenAI = self._endpoint.client
        if client.is_closed():
            raise ConfigError("The client that LLM(client=...) was given is closed. Close it after the run.")
        return client


@asynccontextmanager
async def _sockets(local: bool) -> AsyncIterator[httpx2.AsyncClient]:
    async with await off_loop(http_client, local, 100) as sockets:
        yield sockets


_SOCKETS = {True: PerLoop(lambda: _sockets(True)), False: PerLoop(lambda: _sockets(False))}


class CloudTransport(SDKTransport):
    def __init__(self, endpoint: Endpoint, target: Target) -> None:
        super().__init__(endpoint, target, _source(endpoint))
        self._clients = PerLoop(lambda: _making(endpoint, target))

    def _forget(self) -> None:
        # A new client looks for credentials anew. Replies under way keep their sockets, which are shared.
        endpoint, target = self._endpoint, self._target
        if endpoint.key_function:
            KeyFunction(endpoint.key_function).forget()
        self._clients = PerLoop(lambda: _making(endpoint, target))

    async def _client(self) -> openai.AsyncOpenAI:
        client = await self._clients.get()
        self._target = evolve(self._target, url=str(client.base_url).rstrip("/"))
        return client


@asynccontextmanager
async def _making(endpoint: Endpoint, target: Target) -> AsyncIterator[openai.AsyncOpenAI]:
    sockets = await _SOCKETS[is_loopback(httpx2.URL(target.url).host)].get()
    yield await off_loop(cloud_client, endpoint, target, sockets)


def _source(endpoint: Endpoint) -> str:
    if endpoint.key_function:
        return KeyFunction(endpoint.key_function).source
    if endpoint.backend == "vertex":
        return "api_key" if endpoint.api_key else "Google's application default credentials"
    if endpoint.api_key:
        return "api_key or AWS_BEARER_TOKEN_BEDROCK"
    return f"the AWS profile {endpoint.profile!r}" if endpoint.profile else "AWS's default credential chain"


class _Body:
    def __init__(self, target: Target, response: httpx2.Response) -> None:
        self._target = target
        self._response = response
        self._blocks = response.aiter_bytes()

    async def read(self) -> bytes:
        try:
            return await anext(self._blocks, b"")
        except Exception as error:
            failure = _network_failure(self._target, error)
        raise failure

    async def linger(self) -> None:
        with suppress(LLMError, TimeoutError):
            async with asyncio.timeout(LINGER):
                await self.read()

    def close(self) -> None:
        if not self._response.is_closed:
            task = asyncio.create_task(self._response.aclose())
            _closing.add(task)
            task.add_done_callback(_closing.discard)


def _network_failure(target: Target, error: BaseException) -> LLMError:
    kind = type(error).__name__
    if kind == "LocalProtocolError":  # its words quote the header
        return AuthenticationError("The client's key or a header holds a character that cannot be sent.")
    cause = quoted(target, str(error) or kind).rstrip(".")
    if kind in _NEVER_SENT:
        return UnreachableError(
            f"Cannot connect to {target.url}: {cause}. Check the address, the network and any proxy."
        )
    if "Timeout" in kind:
        return ReplyTimeoutError(f"{target.url} went silent. If the model needs longer, raise timeout=.")
    return broken(target, f"broke off ({cause})")
