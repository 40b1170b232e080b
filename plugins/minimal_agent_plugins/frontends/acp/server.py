"""The protocol's methods, on stdio."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.errors import describe_error, log_error
from minimal_agent.plugins import off_loop
from minimal_agent.session import SessionNotFoundError
from minimal_agent_plugins.server.live.api import Host, SessionDriver, on_shutdown

from .thread import Thread
from .workspaces import Workspaces


class EditorAgent:
    def __init__(self, flags: Mapping[str, Any], leaving: Callable[[], bool]) -> None:
        self._leaving = leaving
        self._workspaces = Workspaces(flags)
        self._threads: dict[str, Thread] = {}
        self._opening = asyncio.Lock()
        self._has_forms = False

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._has_forms = elicitation is not None and elicitation.form is not None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="minimal-agent", version=version("minimal-agent")),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explained():
            async with self._opening:
                host = await off_loop(self._workspaces.host, cwd, mcp_servers or ())
                live = await host.create()
                thread = await self._show(host, live)
        return schema.NewSessionResponse(
            session_id=live.session_id, modes=thread.modes, config_options=thread.options
        )

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            async with self._opening:
                host = await off_loop(self._workspaces.host, cwd, mcp_servers or ())
                await host.locate(session_id)
                if old := self._threads.pop(session_id, None):
                    await old.close()
                thread = await self._show(host, await host.open(session_id, resume=False))
                await thread.offer_commands()
        return schema.LoadSessionResponse(modes=thread.modes, config_options=thread.options)

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._thread(session_id).prompt(prompt))

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with _explained():
            await self._thread(session_id).set_mode(mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _explained():
            thread = self._thread(session_id)
            await thread.set_option(config_id, value)
            return schema.SetSessionConfigOptionResponse(config_options=thread.options)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            await thread.cancel()

    def observe(self, event: StreamEvent) -> Any:
        """An editor drops updates for a session until it has the response that names it."""
        result = event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        thread = self._threads.get(result.get("sessionId", "")) if isinstance(result, dict) else None
        return thread.offer_commands() if thread else None

    async def aclose(self) -> None:
        for thread in self._threads.values():
            await thread.close()
        for host in self._workspaces.hosts.values():
            await host.aclose()

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise SessionNotFoundError(f"Session {session_id!r} is not open here. Load it first.")
        return self._threads[session_id]

    async def _show(self, host: Host, live: SessionDriver) -> Thread:
        thread = Thread(host, live, self._client, self._has_forms, self._leaving)
        await thread.open()
        self._threads[live.session_id] = thread
        return thread


@contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and seldom its data."""
    try:
        yield
    except SessionNotFoundError as error:
        raise RequestError(RequestError.resource_not_found().code, str(error)) from None
    except (MinimalAgentError, OSError) as error:
        kind = RequestError.invalid_params if isinstance(error, ConfigError) else RequestError.internal_error
        raise RequestError(kind().code, str(error)) from None
    except RequestError:
        raise
    except Exception as error:
        log_error("A request failed.", error)
        raise RequestError(RequestError.internal_error().code, describe_error(error)) from None


async def serve_stdio(flags: Mapping[str, Any]) -> None:
    if any(stream.isatty() or stream.seekable() for stream in (sys.stdin, sys.stdout)):
        raise ConfigError("An editor starts this command, with pipes. In a terminal, use: minimal-agent chat")
    reader, writer = await acp.stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    # The streams hold copies, so a tool or a child that prints or reads now misses the wire.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def leaving() -> bool:
        return reader.at_eof() or serving.done() or bool(serving.cancelling())

    agent = EditorAgent(flags, leaving)
    serving: asyncio.Task[None] = asyncio.create_task(
        acp.run_agent(cast("acp.Agent", agent), writer, reader, observers=[agent.observe])
    )
    on_shutdown(serving.cancel)
    try:
        with suppress(ConnectionError, asyncio.CancelledError):
            await serving
    finally:
        await agent.aclose()
