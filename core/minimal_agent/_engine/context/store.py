"""`context.store`."""

from collections.abc import Iterator

from ..._storage.log import Log
from ..._values.messages import Message


class MessageStore:
    """A conversation's transcript."""

    def __init__(self, log: Log | None = None) -> None:
        self._log = log or Log()

    @property
    def messages(self) -> list[Message]:
        """A copy of the live branch."""
        return self._log.live.copy()

    def append(self, message: Message) -> None:
        """Store a message as it is, without `Context.add`."""
        self._log.append(message)

    def __len__(self) -> int:
        return len(self._log.live)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)
