"""`minimal-agent mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import PluginGroup, echo, echo_json, echo_table, json_option, quiet
from minimal_agent.config import WORKSPACE_FILE, Config
from minimal_agent.errors import suggestion
from minimal_agent_plugins._shared.extras import require_extra

if TYPE_CHECKING:
    from .config import Server
    from .connection import Connection
    from .listing import Listing


@click.group(cls=PluginGroup, hook="register_mcp_commands")
def mcp() -> None:
    """Manage MCP servers."""


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True)
@click.option("--env", "-e", multiple=True, metavar="NAME=VALUE", help="A variable for the program.")
@click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="A header for the URL.")
@click.option("--workspace", is_flag=True, help="Write to this workspace's settings, not to your own.")
def add(
    name: str, target: tuple[str, ...], env: tuple[str, ...], header: tuple[str, ...], workspace: bool
) -> None:
    """Add a server: `add NAME URL`, or `add NAME -- COMMAND ARGS...`."""
    from . import editing

    is_url = len(target) == 1 and "://" in target[0]
    if env if is_url else header:
        raise ConfigError("--env is for a command, and --header for a URL.")
    values: dict[str, Any] = {"url": target[0]} if is_url else {"command": list(target)}
    values |= {"env": _pairs(env, "=", "--env"), "headers": _pairs(header, ":", "--header")}
    path = Path.cwd().resolve() / WORKSPACE_FILE if workspace else editing.user_file()
    editing.add(path, name, values)
    echo(f"Added {name} to {path}.")
    if not editing.applies(path):
        echo("It applies once you have read that file and run: minimal-agent trust")


def _pairs(items: tuple[str, ...], sign: str, flag: str) -> dict[str, str]:
    parts = [item.partition(sign) for item in items]
    if not all(name.strip() and found for name, found, _ in parts):
        raise ConfigError(f"Write {flag} as NAME{sign}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


@mcp.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a server from the workspace's settings, or else from your own."""
    from . import editing

    # Unvalidated, so that a broken entry can be removed too.
    layer = Config.load().origin("mcp", "servers", name)
    if layer is None or not Path(layer.name).is_file():
        raise ConfigError(f"{name} is set in {_find(name)[1]}. Remove it there.")
    editing.remove(Path(layer.name), name)
    echo(f"Removed {name} from {layer.name}.")


@mcp.command("list")
@click.option("--check", is_flag=True, help="Connect to each one. Exits 1 if one fails.")
@json_option
def list_servers(check: bool, as_json: bool) -> None:
    """List the servers."""
    listing = _listing()
    tried = _check_connections(listing.enabled) if check else {}
    rows = [
        {
            "name": name,
            "target": server.target,
            "from": listing.origins[name],
            "state": tried[name].state if name in tried else "enabled" if server.enabled else "disabled",
        }
        for name, server in listing.servers.items()
    ]
    for problem in listing.problems:
        echo(problem, err=True)
    if as_json:
        echo_json(rows)
    elif rows:
        echo_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        echo("There is no MCP server. Add one with: minimal-agent mcp add")
    if any(each.failure for each in tried.values()):
        raise click.exceptions.Exit(1)


@mcp.command()
@click.argument("name")
def login(name: str) -> None:
    """Sign in to a server that uses OAuth, in your browser."""
    require_extra("MCP", "mcp")
    import asyncio
    import webbrowser

    from mcp.client.oauth import OAuthError

    from minimal_agent.plugins import off_loop

    from .oauth import answer_saved_challenge

    async def open_url(url: str) -> None:
        echo(f"Sign in at {url}", err=True)
        await off_loop(webbrowser.open, url)

    server = _find(name)[0].model_copy(update={"connect_timeout": 300, "timeout": 300})
    if not server.url:
        raise ConfigError(f"{name} is not an enabled server with a url, so there is nothing to sign in to.")
    try:
        asyncio.run(answer_saved_challenge(server, open_url))
    except (OAuthError, ValueError) as error:
        echo(f"MCP server {name}: {error}", err=True)
        raise click.exceptions.Exit(1) from None
    connection = _check_connections({name: server}, open_url)[name]
    echo(connection.failure or f"{name} is ready, with {connection.state}.", err=bool(connection.failure))
    if connection.failure:
        raise click.exceptions.Exit(1)


def _listing() -> "Listing":
    from .listing import load

    return load(Config.load())


def _find(name: str) -> "tuple[Server, str]":
    listing = _listing()
    if name not in listing.servers:
        raise ConfigError(f"There is no MCP server {name!r}. {suggestion(name, listing.servers)}")
    return listing.servers[name], listing.origins[name]


def _check_connections(servers: "dict[str, Server]", open_url: Any = None) -> "dict[str, Connection]":
    import asyncio

    require_extra("MCP", "mcp")
    from .connection import Connection
    from .link import Peer

    made = {n: Connection(Peer(n, each, None, open_url=open_url), held=False) for n, each in servers.items()}

    async def connect() -> None:
        await asyncio.gather(*(each.refresh(3600) for each in made.values()))

    with quiet():
        asyncio.run(connect())
    return made
