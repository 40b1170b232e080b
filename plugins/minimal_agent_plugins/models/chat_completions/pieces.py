"""Encoding each message of a conversation once."""

from collections.abc import Callable

from minimal_agent.llm import Message
from minimal_agent.plugins import catch_up


class PieceCache:
    """The items of a JSON array, a piece for each message. It remembers only the latest request."""

    def __init__(self, encode: Callable[[Message], bytes]) -> None:
        self._encode = encode
        self._messages: list[Message] = []
        self._pieces: list[bytes] = []
        self._encoded: list[Message] = []
        """The message of each piece, which outlasts a change to `_messages`."""

    def pieces(self, messages: list[Message]) -> list[bytes]:
        """Each piece but the first starts with its comma. The list is valid until the next call."""
        kept = catch_up(self._messages, messages)
        # After a new system prompt or a window that slid, the rest has moved but is still encoded.
        moved = dict(zip(map(id, self._encoded[kept:]), self._pieces[kept:], strict=True))
        added = []
        for position, message in enumerate(messages[kept:], kept):
            piece = moved.get(id(message)) or self._encode(message)
            if position == 0:
                piece = piece.removeprefix(b",")
            elif not piece.startswith(b","):
                piece = b"," + piece
            added.append(piece)
        self._encoded[kept:] = messages[kept:]
        self._pieces[kept:] = added
        return self._pieces
