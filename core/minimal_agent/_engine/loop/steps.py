"""Work that a plugin needs the loop to wait for."""

from collections.abc import Awaitable, Callable
from typing import Literal

from attrs import frozen

from ..._model.gates import LimitReached
from ..._values.messages import ContentPart, Message
from ..._values.provider import ModelRequest
from ..._values.replies import Usage
from ..tools.base import AnyTool


@frozen(kw_only=True)
class RunOutcome:
    """How a run ended."""

    run_id: str
    status: str
    reason: str | None
    usage: Usage | None


class Notifications:
    """What every step is told. Whatever one returns, the rest are called too."""

    async def before_run(self) -> None:
        """The user's message is in the transcript, and no call has been made."""

    async def after_call(self, usage: Usage | None) -> None:
        """A reply is stored. `usage` is None if middleware kept the request from going as assembled."""

    async def after_handoff(self) -> None:
        """Another agent has the run, maybe with another model. The steps that it adds get `before_run`."""

    async def before_side_effect(self) -> None:
        """Once in a run, before its first tool that is not read-only starts, or a sub-agent's does."""

    async def after_run(self, outcome: RunOutcome) -> None:
        """However the run ended, and while the session is still held."""


class Decisions:
    """What the steps are asked, in order. The first answer wins."""

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool | str:
        """Return True or a reply to complete the run with no turn. `assemble` makes a request, unsent."""
        return False

    async def before_call(self, request: ModelRequest) -> LimitReached | None:
        """Return a limit to stop the run, after one last reply with no tools in place of this call."""
        return None

    async def at_limit(self, limit: LimitReached) -> Literal["extend", "wrap_up"] | None:
        """The turns ran out. "extend" grants as many again, and "wrap_up" one last reply with no tools."""
        return None


class TurnStep(Notifications, Decisions):
    """Work that the loop awaits. Override what you need. The `keep_` methods of all steps are chained."""

    protective: bool = False
    """If true it is kept as a guard is: an untrusted file cannot switch it off."""

    def keep_result(self, tool: AnyTool | None, result: Message) -> Message:
        """What to store for a tool's result. It comes after `Context.add`'s overrides, so it is redacted."""
        return result

    async def restore_result(self, result: Message) -> Message:
        """Undo `keep_result`, for the messages that leave the session in a result."""
        return result

    async def take_in_result(self, tool: AnyTool | None, result: Message) -> Message:
        """What to store for a tool's result that comes back in `history=`. It is redacted already."""
        return result

    def keep_part(self, part: ContentPart) -> ContentPart:
        """What to store for a part of any message, such as a reference in place of an image's data."""
        return part

    async def restore_part(self, part: ContentPart) -> ContentPart:
        """Undo `keep_part`, for the messages that leave the session in a result."""
        return part
