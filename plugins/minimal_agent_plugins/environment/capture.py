"""A program's output, in bounded memory."""

import re
from collections.abc import Collection

WITHHELD = "[secret withheld]"
_MAX_MARGIN = 2048


class Capture:
    """Keeps the first and the last bytes of a stream, `limit` in all."""

    def __init__(self, limit: int) -> None:
        self._half = max(limit // 2, 1)
        self._kept = bytearray()
        self.dropped = 0
        """How many bytes are missing from the middle."""
        self.secrets: Collection[bytes] = ()
        """These are replaced wherever they appear."""

    def write(self, data: bytes) -> None:
        """Take more output."""
        self._kept += data
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self.dropped += excess

    @property
    def data(self) -> bytes:
        """The bytes, with a line that marks any gap."""
        if not self.dropped:
            return self._masked(bytes(self._kept))
        head, tail = (
            self._masked(bytes(part)) for part in (self._kept[: self._half], self._kept[self._half :])
        )
        # The gap may have cut a secret in two.
        margin = min(max(map(len, self.secrets), default=0), _MAX_MARGIN)
        first, last = head[: max(len(head) - margin, 0)], tail[margin:]
        dropped = self.dropped + len(head) - len(first) + len(tail) - len(last)
        return first + f"\n[... {dropped:,} bytes left out ...]\n".encode() + last

    def _masked(self, data: bytes) -> bytes:
        present = sorted((secret for secret in self.secrets if secret in data), key=len, reverse=True)
        return re.sub(b"|".join(map(re.escape, present)), WITHHELD.encode(), data) if present else data

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")
