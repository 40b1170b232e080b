"""A reply's bytes as one document or as events. They decide which, since servers mislabel their replies."""

import asyncio
import re
from codecs import BOM_UTF8

from .backends import Target
from .failures import broken, foreign
from .sending import Body
from .sse import Event, EventSplitter

MAX_BYTES = 32 << 20
"""The most that one event of a stream, or a whole reply that is not streamed, may hold."""

_PART = 1 << 14
"""A burst is read this much at a time, with a turn between for the reader and for other sessions."""
# A comment, a field's name, or as much of one as has come.
_STREAM_START = re.compile(rb"[a-z]*(:|\Z)")


class Reply:
    def __init__(self, target: Target, body: Body) -> None:
        self._body = body
        self._target = target
        self._splitter = EventSplitter()
        self._block, self._start = b"", 0
        """The latest bytes of a stream, and where their unread part begins."""
        self._ended = False

    async def document(self) -> bytes | None:
        """The whole reply, unless it is a stream."""
        block = b""
        # Past a BOM, and past the blanks with which gateways keep a slow reply alive.
        while BOM_UTF8.startswith(block) and (more := await self._body.read()):
            block = (block + more).removeprefix(BOM_UTF8).lstrip()
        if block.startswith(b"{"):
            data = bytearray(block)
            while block := await self._body.read():
                data += block
                self._check_size(len(data))
            return bytes(data)
        if not _STREAM_START.match(block):
            raise foreign(self._target, block)
        self._block = block
        return None

    async def events(self) -> list[Event]:
        """Those that have come. The caller stops at the format's last one, so to ask past the end fails."""
        if self._ended:
            raise broken(self._target, "ended before the model had finished")
        self._check_size(self._splitter.pending)
        if self._start < len(self._block):
            await asyncio.sleep(0)
        else:
            self._block, self._start = await self._body.read(), 0
        part = self._block[self._start : self._start + _PART]
        self._start += _PART
        self._ended = not part
        return self._splitter.feed(part)

    async def linger(self) -> None:
        await self._body.linger()

    def close(self) -> None:
        self._body.close()

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise broken(self._target, f"has a part of over {MAX_BYTES >> 20} MiB")
