"""`minimal-agent grants`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from minimal_agent import ConfigError
from minimal_agent.cli import configured_runtime, echo, echo_json, echo_table, json_option

if TYPE_CHECKING:
    from .grants import Grant, Grants


@click.group()
def grants() -> None:
    """See and revoke the permissions that were answered with "always"."""


def _store() -> "Grants":
    from .grants import Grants

    return configured_runtime().service(Grants)  # type: ignore[type-abstract]


def _allows(grant: "Grant") -> str:
    return f"{grant} (for the owner {grant.owner_key[:8]})" if grant.owner_key else str(grant)


@grants.command("list")
@click.option("--all", "everywhere", is_flag=True, help="Those of every workspace.")
@click.option("--owner", help="Only this owner's.")
@json_option
def list_grants(everywhere: bool, owner: str | None, as_json: bool) -> None:
    """List this workspace's saved permissions."""
    found = [each for each in _store().saved() if everywhere or each.workspace == str(Path.cwd().resolve())]
    found = [each for each in found if owner is None or each.belongs_to(owner)]
    if as_json:
        echo_json(
            [
                {"id": each.id, "workspace": each.workspace, "tool": each.tool, "allows": _allows(each)}
                for each in found
            ]
        )
    else:
        echo_table(
            ("ID", "WORKSPACE", "ALLOWS"), [(each.id, each.workspace, _allows(each)) for each in found]
        )


@grants.command()
@click.argument("ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="All of this workspace's.")
def revoke(ids: tuple[str, ...], everything: bool) -> None:
    """Take saved permissions back, at once and in running sessions too."""
    store = _store()
    saved = {each.id: each for each in store.saved()}
    if not (ids or everything):
        raise click.UsageError("Give an id, or --all.")
    if unknown := set(ids) - saved.keys():
        raise ConfigError(f"There is no grant {min(unknown)!r}. List them with: minimal-agent grants list")
    for grant in saved.values():
        if grant.id in ids or (everything and grant.workspace == str(Path.cwd().resolve())):
            store.revoke(grant)
            echo(f"Revoked {grant}.")
