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
    """Show each agent, and whether it is archived, and the plugin that it came with."""
    from minimal_agent.plugins import configured_folders, packaged_agents

    config = Config.load()
    plugins = {name: plugin for name, (plugin, _) in packaged_agents(configured_folders(config)).items()}
    found = {name: _mark(name).exists() for name in ["default", *config.agent_names, *plugins]}
    if as_json:
        echo_json(
            [
                {"name": name, "archived": on} | ({"plugin": plugins[name]} if name in plugins else {})
                for name, on in found.items()
            ]
        )
    else:
        rows = [(name, "archived" if on else "active", plugins.get(name, "")) for name, on in found.items()]
        echo_table(("AGENT", "STATE", "PLUGIN"), rows)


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
    from minimal_agent.plugins import load_config

    from .archive import mark

    load_config(agent=name)  # refuses an unknown name
    return mark(SessionManager.from_config().base_dir, name)
