"""How one run differs from the next."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from ..._values.provider import Effort
from ..._values.replies import Usage
from ..running import running, started_by
from ..tools.base import PermissionCallback

if TYPE_CHECKING:
    from .iterating import ReaderQueue
    from .requests import RequestKey
    from .run import Run


@frozen
class RunOptions:
    """How one run differs from the next."""

    stream: bool = False
    on_usage: Callable[[Usage], object] | None = None
    permission_callback: PermissionCallback | None = None
    reasoning: bool = True
    effort: Effort | None = None
    output: Any = None
    """The type of the answer. None is text."""
    work: Callable[[], Awaitable[str | None]] | None = None
    """Done in place of the model's turns. It returns the reply, if there is one to add."""
    detached: bool = False
    """For a child in the background: no turn's end stops it, and cancelling its task only suspends it."""
    services: Mapping[Any, object] | None = field(default=None, eq=False, repr=False)
    """Borrowed objects by type, over the agent's."""
    options: Mapping[str, Any] | None = None
    """For the model, over the agent's."""
    max_turns: int | None = None
    """In place of the agent's."""
    validate: Callable[..., object] | Sequence[Callable[..., object]] | None = None
    output_retries: int = 2
    reader: "ReaderQueue | None" = field(default=None, eq=False, repr=False)
    """Where a stream takes what the run shows."""
    defer: bool = False
    """Whether it ends at a question, and does not wait for the answer."""
    withdraw: bool = False
    """Whether its message takes the place of the answers that a deferred turn waits for."""
    request: "RequestKey | None" = None
    """Set if the caller may send it again."""
    started_by: "Run | None" = field(factory=started_by.get, eq=False, repr=False)
    """The run in whose background work these options were made."""
    caller: "Run | None" = field(factory=running.get, eq=False, repr=False)
    """The run in whose tool these options were made."""
