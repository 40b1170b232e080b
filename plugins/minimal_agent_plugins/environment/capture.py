"""A program's output, in bounded memory."""


class Capture:
    """Keeps the first and the last bytes of a stream, `limit` in all."""

    def __init__(self, limit: int) -> None:
        self._half = max(limit // 2, 1)
        self._kept = bytearray()
        self.dropped = 0
        """How many bytes are missing from the middle."""

    def write(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self.dropped += excess

    @property
    def data(self) -> bytes:
        """The bytes, with a line that marks any gap."""
        gap = f"\n[... {self.dropped:,} bytes left out ...]\n".encode() if self.dropped else b""
        return bytes(self._kept[: self._half] + gap + self._kept[self._half :])

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")
