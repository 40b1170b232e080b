"""`minimal-agent agents`."""

from pathlib import Path

import click

from minimal_agent.cli import echo, echo_json, echo_table, json_option
from minimal_agent.config import Config


@click.group()
def agents() -> None:
    """List, archive and restore named agents."""


@agents.command("list")
@json_option
def list_agents(as_json: bool) -> None:
    """Show each agent, and whether it is archived."""
    found = {name: _mark(name).exists() for name in ["default", *Config.load().agent_names]}
    if as_json:
        echo_json([{"name": name, "archived": archived} for name, archived in found.items()])
    else:
        echo_table(("AGENT", "STATE"), [(name, "archived" if on else "active") for name, on in found.items()])


@agents.command()
@click.argument("name")
def archive(name: str) -> None:
    """Close an agent's sessions and let it take no more work. Its records stay."""
    path = _mark(name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.with_name(".gitignore").write_text("*\n")
    path.touch()
    echo(f"Archived {name}. To undo it: minimal-agent agents restore {name}")


@agents.command()
@click.argument("name")
def restore(name: str) -> None:
    """Let an archived agent work again."""
    _mark(name).unlink(missing_ok=True)
    echo(f"{name} is active.")


def _mark(name: str) -> Path:
    from minimal_agent import SessionManager

    from .archive import mark

    Config.load(agent=name)  # refuses an unknown name
    return mark(SessionManager.from_config().base_dir, name)
