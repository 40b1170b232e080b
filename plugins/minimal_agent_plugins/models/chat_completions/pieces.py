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
        # There are fewer pieces than messages if one of the last request's could not be encoded.
        kept = min(catch_up(self._messages, messages), len(self._pieces))
        # After a new system prompt or a window that slid, the rest has moved but is still encoded.
        moved = dict(zip(map(id, self._encoded[kept:]), self._pieces[kept:], strict=True))
        del self._encoded[kept:], self._pieces[kept:]
        for position, message in enumerate(messages[kept:], kept):
            piece = moved.get(id(message)) or self._encode(message)
            if position == 0:
                piece = piece.removeprefix(b",")
            elif not piece.startswith(b","):
                piece = b"," + piece
            self._encoded.append(message)
            self._pieces.append(piece)
        return self._pieces
