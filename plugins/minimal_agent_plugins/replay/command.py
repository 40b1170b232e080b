"""`minimal-agent sessions replay`."""

import sys
from pathlib import Path
from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agent, echo, echo_json, json_option


@click.command("replay")
@click.argument("session_id", metavar="ID|FOLDER")
@agent_options
@json_option
def replay_command(session_id: str, as_json: bool, **flags: Any) -> None:
    """Check offline that today's agent makes the same requests. Exits 1 on a difference."""
    import asyncio

    from attrs import asdict

    from minimal_agent.audit import Source

    from .player import replay

    if "/" in session_id or Path(session_id, "session.json").is_file():
        source = Source.of(session_id)
        agent = configured_agent(**flags | {"agent": flags.get("agent") or source.meta.get("agent")})
    else:
        agent = configured_agent(session_id=session_id, **flags)
        agent.session_manager.read_meta(session_id)
        source = Source.of(agent.session_manager.records(session_id))
    report = asyncio.run(replay(agent, source))
    if as_json:
        echo_json({"ok": report.ok, **asdict(report)})
    else:
        echo(str(report))
    sys.exit(0 if report.ok else 1)
