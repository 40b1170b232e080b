"""The streams to a server: a program's pipes, or streamable HTTP."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client import oauth
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from minimal_agent.config import user_dir
from minimal_agent.plugins import off_loop

from .config import Server

OpenUrl = Callable[[str], Awaitable[object]]
TAIL_BYTES = 600

# Left alone, the SDK prints a traceback for each stray line. A program's own log handlers still get them.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Output:
    """What a program printed besides the protocol."""

    def __init__(self) -> None:
        self.junk = False
        self._tail = b""

    def read(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(65536):
                self._tail = (self._tail + data)[-TAIL_BYTES:]

    def __str__(self) -> str:
        tail = " ".join(self._tail.decode(errors="replace").split())
        junk = " It printed lines that are not MCP on its standard output." if self.junk else ""
        return junk + (f" Its last words: {tail}" if tail else "")


@asynccontextmanager
async def stdio(
    server: Server, workspace: Path | None, output: Output, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    command = [await off_loop(server.program, workspace), *server.command[1:]]
    if os.name == "posix":
        command = [sys.executable, "-I", "-S", os.fspath(Path(__file__).with_name("supervisor.py")), *command]
    # The SDK adds only HOME, PATH and the like to `env`.
    parameters = StdioServerParameters(
        command=command[0], args=command[1:], env=server.env, cwd=server.folder(workspace)
    )
    ours, theirs = os.pipe()
    Thread(target=output.read, args=(ours,), daemon=True).start()
    send, receive = anyio.create_memory_object_stream[Any]()

    async def relay(messages: Any) -> None:
        with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in messages:
                if isinstance(message, Exception):
                    output.junk = True
                else:
                    await send.send(message)
            on_end()

    with os.fdopen(theirs, "w") as errors, send, receive:
        async with stdio_client(parameters, errors) as (read, write):
            relaying = asyncio.create_task(relay(read))
            try:
                yield receive, write
            finally:
                relaying.cancel()


@asynccontextmanager
async def http(server: Server, open_url: OpenUrl | None) -> AsyncIterator[Any]:
    assert server.url
    timeout = httpx2.Timeout(server.connect_timeout, read=None)
    client = await off_loop(
        lambda: httpx2.AsyncClient(headers=server.headers, auth=sign_in(server, open_url), timeout=timeout)
    )
    async with client, streamable_http_client(server.url, http_client=client) as streams:
        yield streams


def sign_in(server: Server, open_url: OpenUrl | None = None) -> oauth.UserAuth | None:
    """Saved tokens are used and refreshed. Only with `open_url` is the person sent to a browser."""
    url = server.url or ""
    parts = urlsplit(url)
    private = parts.scheme == "https" or parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not private or parts.username or "authorization" in map(str.lower, server.headers):
        return None
    own = server.oauth
    client = oauth.RegisteredClient(**own.model_dump(exclude={"redirect_uri"})) if own else None
    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    return oauth.OAuthApp(
        "minimal-agent",
        store=oauth.FileOAuthStore(user_dir() / "mcp-auth", encryption_key=None),
        redirect_uri=server.oauth.redirect_uri if server.oauth else None,
        authorization_handler=partial(oauth.authorize_in_browser, open_url=open_url) if open_url else None,
        server_settings={url: oauth.ServerSettings(client=client)},
    ).auth(url, user_id="local")
