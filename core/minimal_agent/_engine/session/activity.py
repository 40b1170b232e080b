"""The little that a session's parts know of their scope."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ..context.context import Context
    from ..loop.run import Run


class Activity(Protocol):
    """What has a conversation now. It changes from run to run, so the parts cannot be given it once."""

    context: "Context | None"
    run: "Run | None"
    exclusive: bool

    def save_totals(self) -> None:
        """Bring what a list of sessions shows up to date."""
