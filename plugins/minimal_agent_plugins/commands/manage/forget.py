"""`minimal-agent forget`."""

from pathlib import Path

import click

from minimal_agent.cli import configured_runtime, confirm, echo, echo_json, json_option, yes_option


@click.command()
@click.argument("owner")
@yes_option
@json_option
def forget(owner: str, yes: bool, as_json: bool) -> None:
    """Remove an owner's sessions, grants, memories and accounts, for good."""
    import asyncio

    from minimal_agent import SessionManager
    from minimal_agent.plugins import forget_owner

    confirm(f"Remove all that belongs to {owner!r}, for good?", yes)
    removed = asyncio.run(forget_owner(owner, configured_runtime(), SessionManager.from_config(), Path.cwd()))
    if as_json:
        echo_json(removed)
    elif removed:
        echo("Removed " + ", ".join(f"{what}: {count:,}" for what, count in removed.items()) + ".")
    else:
        echo(f"Nothing here belongs to {owner!r}.")
