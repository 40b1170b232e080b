"""The methods of a turn step that only a live session calls."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.agent import TurnStep
from minimal_agent.live import LiveSession


class LiveStep(TurnStep):
    """A turn step with three more methods. Any step that has one of them is called, whatever its base."""

    async def hosted(self, live: LiveSession) -> None:
        """A front end has opened the session. Input posted from now on starts a turn."""

    async def signalled(self, name: str, data: Mapping[str, Any]) -> None:
        """`live.signal` was called, here or in another process. The session is held.

        What is recorded now is on disk before the sender's copy is dropped. After a crash the same
        signal may come again.
        """

    async def after_lost_ending(self) -> None:
        """A restart found the turn answered but not closed, so `after_run` may not have come. The
        session is held.
        """
