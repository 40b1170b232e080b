"""One connection. A task of its own opens and closes it, so any task may use it or end it."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx2
import mcp_types as types
from attrs import frozen
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.session import MessageHandlerFnT
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from minimal_agent import ConfigError
from minimal_agent.errors import describe_error

from . import oauth, transports
from .config import Server

MAX_PAGES = 1000
# How a server that has only the older transport answers a POST to its address.
SSE_SIGNS = (400, 404, 405)
_VERSION = version("minimal-agent")


@frozen
class Peer:
    """A server, and our side's answers to it."""

    name: str
    server: Server
    workspace: Path | None
    elicit: Any = None
    open_url: oauth.OpenUrl | None = None


class Link:
    def __init__(self, peer: Peer, notified: MessageHandlerFnT) -> None:
        self.failure = ""
        self._peer = peer
        self._notified = notified
        self._output = transports.Output()
        self._ending = asyncio.Event()
        self._listens: dict[str | None, asyncio.Task[None]] = {}
        self._handshake: asyncio.Timeout | None = None
        self._closed = False
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.owner = asyncio.create_task(self._own(), name=f"mcp {peer.name}")

    @property
    def alive(self) -> bool:
        return not (self.owner.done() or self._closed or (self._client.done() and self._ending.is_set()))

    async def client(self) -> Client:
        either: list[asyncio.Future[Any]] = [self._client, self.owner]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            raise ConnectionError(self.failure or "it was closed.")
        return self._client.result()

    def close(self) -> None:
        """`owner` ends soon after. It is never cancelled, which could cut the SDK's shutdown short."""
        self._closed = True
        self._ending.set()
        if self._handshake and not self._handshake.expired():
            self._handshake.reschedule(0)

    async def _own(self) -> None:
        if self._peer.server.transport == "sse":
            await self._attempt("legacy", sse=True)
            return
        # Some older servers crash or go deaf on the discovery request, so they get a fresh start without it.
        for mode in ("auto", "legacy"):
            if not await self._attempt(mode):
                return
        if self._output.post_status in SSE_SIGNS:
            failure = self.failure
            await self._attempt("legacy", sse=True)
            if not self._client.done():
                self.failure = f"{failure} As an SSE server: {self.failure}"

    async def _attempt(self, mode: str, *, sse: bool = False) -> bool:
        """Connect, and stay until the end. True if the handshake failed, and another kind may work."""
        if self._closed:
            return False
        self._ending.clear()
        try:
            await self._hold(mode, sse)
            self.failure = f"it closed the connection.{self._output}"
        except Exception as error:
            cause = innermost(error)
            self.failure = f"{self._explain(cause)}.{self._output}"
            if not isinstance(cause, MCPError | TimeoutError):
                return False
        return not self._client.done()

    async def _hold(self, mode: str, sse: bool) -> None:
        peer, server = self._peer, self._peer.server
        self._output = transports.Output()
        if not server.url:
            transport = transports.stdio(server, peer.workspace, self._output, self._ending.set)
        elif sse:
            transport = transports.sse(server, peer.open_url)
        else:
            transport = transports.http(server, peer.open_url, self._output)
        client = Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="minimal-agent", version=_VERSION),
            elicitation_callback=peer.elicit,
            message_handler=self._notified,
            cache=None,
            middleware=[_complete_by_default],
        )
        try:
            async with asyncio.timeout(server.connect_timeout) as self._handshake, client:
                self._handshake.reschedule(None)
                self._handshake = None
                self._client.set_result(client)
                await self._ending.wait()
        finally:
            self._handshake = None
            for listen in self._listens.values():
                listen.cancel()

    def _explain(self, error: BaseException) -> str:
        server = self._peer.server
        if isinstance(error, AuthorizationRequiredError):
            return oauth.advice(self._peer.name, error)
        if isinstance(error, httpx2.HTTPStatusError):
            return f"it answered with HTTP {error.response.status_code}"
        if isinstance(error, TimeoutError):
            return f"it did not answer within {server.connect_timeout:g} s (connect_timeout)"
        text = str(error) if isinstance(error, ConfigError | MCPError) else describe_error(error)
        return text.replace(server.url or "\0", server.target).rstrip(".: ")

    async def answers(self) -> bool:
        """An HTTP server that restarted has forgotten our session, which shows only when we ask."""
        client = await self.client()
        if self._peer.server.url and not is_modern(client):
            try:
                await asyncio.wait_for(client.session.send_ping(), self._peer.server.connect_timeout)
            except (MCPError, TimeoutError) as error:
                return isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
        return True

    async def follow(self, uri: str | None) -> None:
        """Have a resource's updates sent. None stands for changes to the lists of tools and prompts."""
        client = await self.client()
        if not is_modern(client):
            if uri:
                request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
                await client.session.send_request(request, types.EmptyResult)
        elif uri not in self._listens:
            opened = asyncio.get_running_loop().create_future()
            listen = self._listens[uri] = asyncio.create_task(self._listen(client, uri, opened))
            await asyncio.wait([opened, listen], return_when=asyncio.FIRST_COMPLETED)
            if listen.done():
                self._listens.pop(uri).result()

    async def unfollow(self, uri: str) -> None:
        if listen := self._listens.pop(uri, None):
            listen.cancel()
        elif not is_modern(client := await self.client()):
            request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
            await client.session.send_request(request, types.EmptyResult)

    async def _listen(self, client: Client, uri: str | None, opened: asyncio.Future[None]) -> None:
        async with client.listen(
            tools_list_changed=not uri,
            prompts_list_changed=not uri,
            resource_subscriptions=[uri] if uri else [],
        ) as events:
            opened.set_result(None)
            try:
                # The SDK also hands each one to the message handler.
                async for _ in events:
                    pass
            except (SubscriptionLost, MCPError):
                self.close()


async def _complete_by_default(message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """The specification takes a result with no `resultType` as complete, but the SDK refuses it."""
    result = await call_next(message)
    if isinstance(result, dict) and message.meta.get(types.PROTOCOL_VERSION_META_KEY):
        return {"resultType": "complete"} | result
    return result


def is_modern(client: Client) -> bool:
    return client.protocol_version in MODERN_PROTOCOL_VERSIONS


def innermost(error: BaseException) -> BaseException:
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def list_all(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Every page of a list, up to a cursor that repeats. A list that the server lacks is empty."""
    items: list[Any] = []
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen and len(seen) < MAX_PAGES:
        seen.add(cursor)
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
            break
        items += getattr(page, field)
        cursor = page.next_cursor
    return list({str(getattr(item, "uri", item.name)): item for item in items}.values())
