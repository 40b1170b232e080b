"""Splitting server-sent events, on bytes: only CR and LF end a line, and U+2028 does not."""

Event = tuple[bytes, bytes]
"""A name, which is usually empty, and the data."""


class EventSplitter:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []
        self._size = 0

    @property
    def pending(self) -> int:
        """Bytes held for an event that has not ended. The caller decides how many are too many."""
        return len(self._line) + self._size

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
        name, data, size = self._name, self._data, self._size
        for line in lines:
            if not line:
                if payload := b"\n".join(data).strip():
                    events.append((name, payload))
                name, data, size = b"", [], 0
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value)
                size += len(line)
            elif field == b"event":
                name = value.strip()
            elif field == b"error":  # not in the standard, but how some llama.cpp builds fail
                events.append((field, value.strip()))
        self._name, self._data, self._size = name, data, size
        return events
