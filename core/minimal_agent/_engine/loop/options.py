"""How one run differs from the next."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from attrs import field, frozen
from pydantic import BaseModel

from ..._values.provider import Effort
from ..._values.replies import Usage
from ..running import running
from ..tools.base import PermissionCallback

if TYPE_CHECKING:
    from .run import Run


@frozen
class RunOptions:
    """How one run differs from the next."""

    stream: bool = False
    on_usage: Callable[[Usage], object] | None = None
    permission_callback: PermissionCallback | None = None
    reasoning: bool = True
    effort: Effort | None = None
    output: type[BaseModel] | None = None
    work: Callable[[], Awaitable[str | None]] | None = None
    """Done in place of the model's turns. It returns the reply, if there is one to add."""
    detached: bool = False
    """For a child in the background: no turn's end stops it, and cancelling its task only suspends it."""
    caller: "Run | None" = field(factory=running.get, eq=False, repr=False)
    """The run in whose tool these options were made."""
