"""`minimal-agent sessions replay`."""

import sys
from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agent, echo, echo_json, json_option


@click.command("replay")
@click.argument("session_id", metavar="ID")
@agent_options
@json_option
def replay_command(session_id: str, as_json: bool, **flags: Any) -> None:
    """Check offline that today's agent makes the same requests. Exits 1 on a difference."""
    import asyncio

    from attrs import asdict

    from .player import replay

    agent = configured_agent(session_id=session_id, **flags)
    agent.session_manager.read_meta(session_id)
    report = asyncio.run(replay(agent, agent.session_manager.records(session_id)))
    if as_json:
        echo_json({"ok": report.ok, **asdict(report)})
    else:
        echo(str(report))
    sys.exit(0 if report.ok else 1)
