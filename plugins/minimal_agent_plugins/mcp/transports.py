"""The streams to a server: a program's pipes, streamable HTTP, or the older HTTP with SSE."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from minimal_agent.plugins import off_loop

from .config import Server
from .oauth import OpenUrl, auth_for

TAIL_BYTES = 600

# Left alone, the SDK prints a traceback for each stray line. A program's own log handlers still get them.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Output:
    """What a server gave besides the protocol."""

    def __init__(self) -> None:
        self.junk = False
        self.post_status: int | None = None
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
async def http(server: Server, open_url: OpenUrl | None, output: Output) -> AsyncIterator[Any]:
    async def note_status(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            output.post_status = response.status_code

    assert server.url
    client = await off_loop(_http_client, server, open_url)
    client.event_hooks["response"].append(note_status)
    async with client, streamable_http_client(server.url, http_client=client) as streams:
        yield streams


@asynccontextmanager
async def sse(server: Server, open_url: OpenUrl | None) -> AsyncIterator[Any]:
    assert server.url
    client = await off_loop(_http_client, server, open_url)
    async with sse_client(server.url, httpx_client_factory=lambda *_, **__: client) as streams:
        yield streams


def _http_client(server: Server, open_url: OpenUrl | None) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(server.connect_timeout, read=None)
    return httpx2.AsyncClient(headers=server.headers, auth=auth_for(server, open_url), timeout=timeout)
