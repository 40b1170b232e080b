"""How a plugin adds to `minimal-agent doctor`."""

from collections.abc import Sequence

from minimal_agent.plugins import hookspec
from minimal_agent_plugins._shared.checks import Finding

__all__ = ["Finding", "register_checks"]


@hookspec
def register_checks() -> Sequence[object] | None:
    """Functions that take the `Runtime` and return `Finding`s. They may be async.

    Keyword-only parameters get process-wide services and settings, by their annotations. Those, and
    the plugin's own services, are entered before the check and left after it.

    Use `@hookimpl(optionalhook=True)`, so that the plugin also loads without this one.
    """
