"""`minimal-agent sessions copy`."""

import sys
from typing import TYPE_CHECKING

import click

from minimal_agent.cli import echo
from minimal_agent.errors import ConfigError, MinimalAgentError, UnavailableError

if TYPE_CHECKING:
    from .copying import Copier


@click.command()
@click.argument("session_ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Copy every session that is not there yet.")
@click.option("--to", required=True, metavar="STORE", help="files, postgres, or the plugin that has a store.")
def copy(session_ids: tuple[str, ...], everything: bool, to: str) -> None:
    """Copy sessions between files and the store of the settings, and verify the copies."""
    from .copying import AlreadyThereError

    if everything == bool(session_ids):
        raise click.UsageError("Name the sessions, or give --all.")
    to = to.lower()
    copier = _copier(to)
    source, move = (copier.other, copier.to_files) if to == "files" else (copier.files, copier.from_files)
    for session_id in session_ids:  # one wrong id copies nothing
        source.read_meta(session_id)
    failed = False
    for session_id in dict.fromkeys(session_ids or [meta.session_id for meta in source.list_sessions()]):
        try:
            problems = move(session_id)
        except (UnavailableError, ConfigError):
            raise
        except MinimalAgentError as error:
            expected = everything and isinstance(error, AlreadyThereError)
            echo(str(error), err=True, fg=None if expected else "red")
            failed |= not expected
            continue
        echo(f"Copied {session_id}{f', but it does not verify: {problems[0]}' if problems else ''}.")
        failed |= bool(problems)
    sys.exit(failed)


def _copier(to: str) -> "Copier":
    from minimal_agent.cli import configured_runtime
    from minimal_agent.session import DEFAULT_DIR, Store

    from .copying import Copier

    runtime = configured_runtime()
    component = runtime.container.services.get(Store)
    plugin = component.plugin if component else "store"
    if to in ("postgres", "fleet") or (to == "files" and plugin == "fleet"):
        from .fleet.copying import PostgresCopier

        return PostgresCopier(runtime.config, DEFAULT_DIR)
    if plugin == "store":
        raise ConfigError(
            "These settings keep sessions in files, and name no other store to copy to or from."
        )
    if to not in ("files", plugin.lower()):
        raise ConfigError(f"The store of these settings is not {to!r}. Use --to {plugin}, or --to files.")
    store = runtime.service(Store)  # type: ignore[type-abstract]
    return Copier(store, f"the store of the plugin {plugin!r}", DEFAULT_DIR)
