"""How another plugin adds agents that run elsewhere."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from attrs import frozen

from minimal_agent.config import Config
from minimal_agent.plugins import hookspec

if TYPE_CHECKING:  # `--help` imports this module
    from minimal_agent import SessionView

__all__ = ["Delegate", "Request"]


@frozen(kw_only=True)
class Request:
    """One task for a `Delegate`."""

    task_id: str
    text: str
    conversation: str
    """The same for all tasks of one persistent session."""
    chain_id: str
    hops: int
    session: "SessionView"
    """The asker's."""
    progress: Callable[[], None]
    """Call it at each sign of life, or the task times out."""


class Delegate(Protocol):
    """An agent that runs elsewhere."""

    name: str
    description: str
    resumable: bool
    """Whether a `task_id` may be run again after a restart. If not, the task settles as interrupted."""

    async def run(self, request: Request) -> str:
        """The answer, fenced if it is a stranger's text. Raising fails the task. It may be cancelled."""


@hookspec
def register_delegates() -> Sequence[Callable[[Config], Sequence[Delegate]]] | None:
    """Functions from the settings to `Delegate`s, which `delegate` then reaches, with permission."""
