"""Work that a plugin needs the loop to wait for."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from attrs import frozen

from ..._model.gates import LimitReached
from ..._values.messages import ContentPart, Message
from ..._values.model_errors import BadRequestError, ContextOverflowError
from ..._values.provider import ModelRequest
from ..._values.replies import Usage
from ..tools.base import AnyTool

if TYPE_CHECKING:
    from minimal_agent_plugins.server.live.session import LiveSession


@frozen(kw_only=True)
class RunOutcome:
    run_id: str
    status: str
    reason: str | None
    usage: Usage | None


class TurnStep:
    """Override what you need. Where a method returns a decision, the first step to make one wins.
    The other methods are called on every step.
    """

    async def hosted(self, live: "LiveSession") -> None:
        """A front end has opened the session. Input posted from now on starts a turn."""

    async def signalled(self, name: str, data: Mapping[str, Any]) -> None:
        """`live.signal` was called, here or in another process. The session is held.

        What is recorded now is on disk before the sender's copy is dropped. After a crash the same
        signal may come again.
        """

    async def before_run(self) -> None:
        """The user's message is in the transcript, and no call has been made."""

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool | str:
        """Return True or a reply to complete the run with no turn. `assemble` makes a request, unsent."""
        return False

    async def before_call(self, request: ModelRequest) -> LimitReached | None:
        """Return a limit to stop the run, after one last reply with no tools in place of this call."""
        return None

    async def after_call(self, usage: Usage | None) -> None:
        """One of the loop's own calls was answered, and its reply is stored."""

    async def before_side_effect(self) -> None:
        """Once in a run, before its first tool that is not read-only starts, or a sub-agent's does."""

    def keep_result(self, tool: AnyTool | None, result: Message) -> Message:
        """What to store for a tool's result. It comes after `Context.add`'s overrides, so it is redacted."""
        return result

    def keep_part(self, part: ContentPart) -> ContentPart:
        """What to store for a part of any message, such as a reference in place of an image's data."""
        return part

    async def on_overflow(self, error: ContextOverflowError) -> bool:
        """Return True after making the request smaller, to have it assembled and sent again."""
        return False

    async def on_rejected(self, error: BadRequestError) -> bool:
        """The provider will not take the request, and no `on_overflow` helped. Return True after
        changing what is sent, to have it assembled and sent again.
        """
        return False

    async def at_limit(self, limit: LimitReached) -> Literal["extend", "wrap_up"] | None:
        """The turns ran out. "extend" grants as many again, and "wrap_up" one last reply with no tools."""
        return None

    async def after_run(self, outcome: RunOutcome) -> None:
        """However the run ended, and while the session is still held."""

    async def after_lost_ending(self) -> None:
        """A restart found the turn answered but not closed, so `after_run` may not have come. The
        session is held.
        """
