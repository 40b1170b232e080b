"""Saying where a workspace's sessions are, after its store has changed. `--help` imports this module."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent.config import user_dir
from minimal_agent.errors import MinimalAgentError

from ..log import log

if TYPE_CHECKING:
    from minimal_agent.plugins import Runtime

_FILES = "store"
"""The plugin that keeps sessions in files."""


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


def say_where_else() -> None:
    """Warn of the current folder's sessions that the store of its settings does not have."""
    from minimal_agent import SessionManager
    from minimal_agent.cli import configured_runtime

    with suppress(MinimalAgentError, OSError):  # the command reports that itself
        _warn(configured_runtime(), SessionManager().base_dir)


def _warn(runtime: "Runtime", base_dir: Path) -> None:
    from minimal_agent.session import Store

    from ..session_folder import IN_STORE_FILE, has_records

    present = _store_plugin(runtime)
    earlier = set(_used(base_dir)) - {present, _FILES}
    folders = list(base_dir.glob("[!.]*/"))
    if present == _FILES:
        if any((each / IN_STORE_FILE).exists() and not has_records(each) for each in folders):
            earlier.add("fleet")
    elif in_files := {each.name for each in folders if has_records(each)}:
        in_files -= set(runtime.service(Store).ids(base_dir))  # type: ignore[type-abstract]
        if in_files:
            advice = "Copy them with: minimal-agent sessions copy ID... --to postgres"
            log.warning(
                "%d earlier session(s) are in files in %s, which the plugin %r does not read. %s",
                len(in_files),
                base_dir,
                present,
                advice if present == "fleet" else "Leave that plugin out to use them.",
            )
    for plugin in sorted(earlier):
        log.warning(
            "This folder has used the store of the plugin %r%s. The sessions made then are still there: "
            "restore that plugin and its settings to use them.",
            plugin,
            " (PostgreSQL)" if plugin == "fleet" else "",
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
