"""The server's life, which ends with its client or a signal."""

import asyncio
import signal
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from importlib.metadata import version

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from minimal_agent import Agent
from minimal_agent_plugins.server.live.api import Host, on_shutdown

from .server import AgentTools

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


async def serve_stdio(agents: Mapping[str, Agent]) -> None:
    stop = anyio.CancelScope()
    on_shutdown(stop.cancel)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop.cancel)
    host = Host(agents, background=False)
    tools = AgentTools(host)
    server = Server(
        "minimal-agent",
        version=version("minimal-agent"),
        on_list_tools=tools.list_tools,
        on_call_tool=tools.call_tool,
    )
    server.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, tools.cancel
    )
    try:
        async with stdio_server() as (read, write):
            # The SDK points descriptor 1 at stderr, but what `print` buffers would come out after that ends.
            with redirect_stdout(sys.stderr):
                try:
                    with stop:
                        await server.run(read, write, server.create_initialization_options())
                finally:
                    # A write to a client that has gone cancels this block.
                    with anyio.CancelScope(shield=True):
                        await host.aclose()
                    # All is on disk. The SDK's thread that reads stdin can hold up an ordinary exit.
                    for number in _SIGNALS:
                        signal.signal(number, signal.SIG_DFL)
            if stop.cancel_called:
                signal.raise_signal(signal.SIGTERM)
    except* BrokenPipeError:
        # The SDK's stream tries its last write again when it is freed, which Python 3.13 and later report.
        sys.unraisablehook = _unless_the_client_has_gone


def _unless_the_client_has_gone(problem: "sys.UnraisableHookArgs") -> None:
    if not isinstance(problem.exc_value, BrokenPipeError):
        sys.__unraisablehook__(problem)
