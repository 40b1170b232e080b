"""How a plugin adds to `minimal-agent doctor`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from minimal_agent.plugins import hookspec


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str
    """Unless all is well: the cause, and what to do."""


@hookspec
def register_checks() -> Sequence[object] | None:
    """Functions that take the `Runtime` and return `Finding`s. They may be async.

    Use `@hookimpl(optionalhook=True)`, so that the plugin also loads without this one.
    """
