"""The flags of `chat`."""

import sys
from typing import Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import agent_options, configured_agents
from minimal_agent_plugins._shared.cli.preload import import_http_client
from minimal_agent_plugins._shared.extras import require_extra
from minimal_agent_plugins.frontends.run.api import chosen_session, continue_option, hand_over


@click.command()
@click.option("--session", "session_id", metavar="ID", help="Go on with this session.")
@continue_option
@agent_options
def chat(session_id: str | None, go_on: bool, **options: Any) -> None:
    """Talk with the agent in this terminal."""
    require_extra("The terminal chat", "chat")
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("chat needs a terminal for its input and output. In a pipe, use: minimal-agent run")
    import asyncio

    from .chat import run_chat

    session_id = chosen_session(session_id, go_on, options)
    if session_id:
        hand_over(session_id, options)
    import_http_client()
    asyncio.run(run_chat(configured_agents(**options), session_id, options["plugins"] is not None))
