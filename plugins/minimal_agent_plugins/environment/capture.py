"""A program's output, in bounded memory."""

import re
from collections.abc import Collection

WITHHELD = "[secret withheld]"
WITHHELD_NOTE = f"{WITHHELD} stands for text from a file of secrets. Only this output was changed"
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
            return self.masked(bytes(self._kept))
        head, tail = (
            self.masked(bytes(part)) for part in (self._kept[: self._half], self._kept[self._half :])
        )
        # The gap may have cut a secret in two.
        margin = min(max(map(len, self.secrets), default=0), _MAX_MARGIN)
        first, last = head[: max(len(head) - margin, 0)], tail[margin:]
        dropped = self.dropped + len(head) - len(first) + len(tail) - len(last)
        return first + f"\n[... {dropped:,} bytes left out ...]\n".encode() + last

    def masked(self, data: bytes) -> bytes:
        """The bytes, with each secret replaced."""
        present = sorted((secret for secret in self.secrets if secret in data), key=len, reverse=True)
        return re.sub(b"|".join(map(re.escape, present)), WITHHELD.encode(), data) if present else data

    def split_safely(self, data: bytes) -> tuple[bytes, bytes]:
        """The part of a stream that can be masked now, and the rest, where a secret may have begun."""
        cut = len(data)
        for secret in filter(None, self.secrets):
            start = data.find(secret[:1], max(0, len(data) - len(secret) + 1), cut)
            while start >= 0 and not secret.startswith(data[start:]):
                start = data.find(secret[:1], start + 1, cut)
            cut = cut if start < 0 else start
        while cut < len(data):  # not within a whole secret either
            found = (
                data.find(each, max(0, cut - len(each) + 1), cut + len(each) - 1) for each in self.secrets
            )
            earliest = min((start for start in found if 0 <= start < cut), default=None)
            if earliest is None:
                break
            cut = earliest
        return data[:cut], data[cut:]

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")
