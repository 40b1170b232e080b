"""How one run differs from the next."""

from collections.abc import Awaitable, Callable

from attrs import frozen
from pydantic import BaseModel

from ..llm.provider import Effort
from ..llm.replies import Usage
from ..tools.base import PermissionCallback


@frozen
class RunOptions:
    stream: bool = False
    on_usage: Callable[[Usage], object] | None = None
    permission_callback: PermissionCallback | None = None
    reasoning: bool = True
    effort: Effort | None = None
    output: type[BaseModel] | None = None
    work: Callable[[], Awaitable[str]] | None = None
    """Done in place of the model's turns. It returns the reply."""
    detached: bool = False
    """For a child in the background: no turn's end stops it, and cancelling its task only suspends it."""
