"""Which session `--continue` goes on with. `--help` imports this module."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.cli.stores import say_where_else

continue_option = click.option(
    "--continue", "-c", "go_on", is_flag=True, help="Go on with the last session in this folder."
)


def chosen_session(session_id: str | None, go_on: bool, flags: Mapping[str, Any]) -> str | None:
    """The session that `--session` or `--continue` names, or None for a new one."""
    if session_id and go_on:
        raise click.UsageError("Give --session or --continue, not both.")
    return last_session(flags.get("agent")) if go_on else session_id


def last_session(agent: str | None = None) -> str:
    """The id of the conversation in this folder that was used last. With `agent`, only that agent's count."""
    from minimal_agent import SessionManager

    manager, here = SessionManager.from_config(), Path.cwd().resolve()
    for meta in manager.list_sessions(owner=None):
        if meta.asked_by or (agent and (meta.agent or "default").lower() != agent.lower()):
            continue
        # A chat that was opened and left has no message. One killed in its first turn has no title.
        if meta.title or manager.read_messages(meta.session_id):
            return meta.session_id
    say_where_else()
    whose = f" of the agent {agent!r}" if agent else ""
    raise ConfigError(f"There is no session{whose} to continue in {here}. Leave out --continue to start one.")
