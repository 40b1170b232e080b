"""How a plugin adds to `minimal-agent doctor`."""

from collections.abc import Sequence

from minimal_agent.plugins import hookspec


@hookspec
def register_checks() -> Sequence[object] | None:
    """Functions that take the `Runtime` and return `Finding`s. They may be async.

    Use `@hookimpl(optionalhook=True)`, so that the plugin also loads without this one.
    """
