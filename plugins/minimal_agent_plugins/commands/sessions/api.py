"""For plugins that add subcommands to `minimal-agent sessions`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from minimal_agent.plugins import hookspec
from minimal_agent_plugins._shared.cli.stores import store_runtime

if TYPE_CHECKING:
    from minimal_agent import SessionManager
    from minimal_agent.audit import Source

__all__ = ["follow_workspace", "manager", "register_session_commands", "session_argument", "source"]

session_argument = click.argument("session_id", metavar="ID")


@hookspec
def register_session_commands() -> Sequence[click.Command] | None:
    """click commands, added to `minimal-agent sessions`. Keep their module cheap: `--help` imports it.

    Implement it in the plugin's own module with `@hookimpl(optionalhook=True)`, so that the plugin
    also loads where `sessions` is not selected.
    """


def manager() -> "SessionManager":
    """The sessions of the current directory."""
    from minimal_agent import SessionManager
    from minimal_agent.session import Store

    return SessionManager(store=store_runtime().service(Store))  # type: ignore[type-abstract]


def follow_workspace(session_id: str) -> None:
    """Make the current directory a session's workspace, on the record, if it was moved or copied here."""
    found, here = manager(), Path.cwd().resolve()
    meta = found.read_meta(session_id)
    if not meta.workspace_root or (old := Path(meta.workspace_root)).is_relative_to(here):
        return
    # A program may keep its sessions here and work in another folder, whose files are not these.
    if not old.exists() or (old / found.base_dir.relative_to(Path.cwd()) / session_id).exists():
        found.open_session(meta.session_id).adopt(workspace_root=str(here))


def source(session_id: str) -> "Source":
    """A session's records, for the audit's readers."""
    from minimal_agent.audit import Source

    found = manager()
    found.read_meta(session_id)
    return Source.of(found.records(session_id))
