"""The hook by which plugins add events."""

from collections.abc import Sequence

from minimal_agent.plugins import hookspec


@hookspec
def register_event_kinds() -> Sequence[object] | None:
    """`EventKind`s that the plugin emits, or functions that take a `Config` and return some."""
