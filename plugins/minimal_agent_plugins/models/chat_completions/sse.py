"""Splitting server-sent events, on bytes: only CR and LF end a line, and U+2028 does not."""

Event = tuple[bytes, bytes]
"""A name, which is usually empty, and the data."""


class EventSplitter:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data = bytearray()

    @property
    def pending(self) -> int:
        """Bytes held for an event that has not ended. The caller decides how many are too many."""
        return len(self._line) + len(self._data)

    def feed(self, block: bytes) -> list[Event]:
        """The events that this block completes. An empty block ends the stream."""
        if not block:
            return self._events([bytes(self._line), b""])
        if self._after_cr:
            block = block.removeprefix(b"\n")
        self._after_cr = block.endswith(b"\r")
        lines = block.splitlines()
        rest = lines.pop() if lines and not block.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest
        return self._events(lines)

    def _events(self, lines: list[bytes]) -> list[Event]:
        events = []
        data = self._data
        for line in lines:
            if not line:
                if payload := bytes(data).strip():
                    events.append((self._name, payload))
                data.clear()
                self._name = b""
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                data += value
                data += b"\n"
            elif field == b"event":
                self._name = value.strip()
            elif field == b"error":  # not in the standard, but how some llama.cpp builds fail
                events.append((field, value.strip()))
        return events
