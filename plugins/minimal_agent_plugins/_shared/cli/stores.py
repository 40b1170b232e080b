"""A workspace's store, and where its sessions are after that has changed. `--help` imports this module."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent.config import Config, user_dir
from minimal_agent.errors import MinimalAgentError
from minimal_agent.plugins import Selection, installed_plugins, select_configured

from ..log import log

if TYPE_CHECKING:
    from minimal_agent.plugins import Runtime

_FILES = "store"
"""The plugin that keeps sessions in files."""
_FLEET = "fleet"
"""The only other one of ours that has a store."""


def note_store(runtime: "Runtime", base_dir: Path) -> None:
    """Remember which plugin keeps these sessions. If another did the last time, say where those are."""
    present, used = _store_plugin(runtime), _used(base_dir)
    if present in (None, used[-1]):
        return
    with suppress(MinimalAgentError, OSError):  # a read-only home, or a store that is down
        _warn(runtime, base_dir)
        user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        _note(base_dir).parent.mkdir(exist_ok=True)
        _note(base_dir).write_text("".join(f"{each}\n" for each in [*used, present]), encoding="utf-8")


def store_runtime() -> "Runtime":
    """For a command that needs only the store of the settings. Files need no other plugin to be loaded."""
    from minimal_agent.plugins import Runtime

    config = Config.load()
    selection, installed = select_configured(config), installed_plugins()
    only_ours = all(installed[name].first_party for name in (*selection.names, *selection.withheld))
    has_fleet = any(_FLEET in layer.values for layer in config.layers)
    if only_ours and not has_fleet and _FILES in selection.names:
        selection = Selection((_FILES,))
    return Runtime.shared(selection, config)


def say_where_else() -> None:
    """Warn of the current folder's sessions that the store of its settings does not have."""
    from minimal_agent import SessionManager

    with suppress(MinimalAgentError, OSError):  # the command reports that itself
        _warn(store_runtime(), SessionManager().base_dir)


def _warn(runtime: "Runtime", base_dir: Path) -> None:
    from minimal_agent.session import Store

    from ..session_folder import IN_STORE_FILE, has_records

    present = _store_plugin(runtime)
    earlier = set(_used(base_dir)) - {present, _FILES}
    folders = list(base_dir.glob("[!.]*/"))
    if present == _FILES:
        if any((each / IN_STORE_FILE).exists() and not has_records(each) for each in folders):
            earlier.add(_FLEET)
    elif in_files := {each.name for each in folders if has_records(each)}:
        in_files -= set(runtime.service(Store).ids(base_dir))  # type: ignore[type-abstract]
        if in_files:
            advice = "Copy them with: minimal-agent sessions copy ID... --to postgres"
            log.warning(
                "%d earlier session(s) are in files in %s, which the plugin %r does not read. %s",
                len(in_files),
                base_dir,
                present,
                advice if present == _FLEET else "Leave that plugin out to use them.",
            )
    for plugin in sorted(earlier):
        log.warning(
            "This folder has used the store of the plugin %r%s. The sessions made then are still there: "
            "restore that plugin and its settings to use them.",
            plugin,
            " (PostgreSQL)" if plugin == _FLEET else "",
        )


def _store_plugin(runtime: "Runtime") -> str | None:
    from minimal_agent.session import Store

    component = runtime.container.services.get(Store)
    return component.plugin if component else None


def _used(base_dir: Path) -> list[str]:
    """The plugins that have kept these sessions, each once, and the latest last."""
    try:
        latest_first = reversed([_FILES, *_note(base_dir).read_text(encoding="utf-8").split()])
    except OSError:
        return [_FILES]
    return list(dict.fromkeys(latest_first))[::-1]


def _note(base_dir: Path) -> Path:
    return user_dir() / "stores" / hashlib.sha256(bytes(base_dir)).hexdigest()
