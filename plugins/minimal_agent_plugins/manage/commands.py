"""The `plugins` commands."""

import click

from minimal_agent.cli import echo_json, echo_table


@click.group()
def plugins() -> None:
    """See and change which plugins are installed."""


@plugins.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_plugins(as_json: bool) -> None:
    """List the installed plugins."""
    from minimal_agent.config import Config
    from minimal_agent.plugins import installed_plugins, select_configured

    selected = select_configured(Config.load()).names
    rows = [
        {
            "name": name,
            "distribution": plugin.distribution,
            "version": plugin.version,
            "state": "selected" if name in selected else "available",
        }
        for name, plugin in installed_plugins().items()
    ]
    if as_json:
        echo_json(rows)
    else:
        echo_table([key.upper() for key in rows[0]], [list(row.values()) for row in rows])
