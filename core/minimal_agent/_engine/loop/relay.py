"""Keeping what a stream says of itself, when middleware rebuilds its chunks."""

from collections.abc import AsyncIterator

from ..._values.replies import StreamChunk


class Relay:
    """Watches both sides of one `wrap_model`, and puts back a `void` or a finish reason that it left out."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        """Of the middleware's latest call, if it streamed that one."""
        self._yielded = 0
        self._owes_void = False

    async def inward(self, chunks: AsyncIterator[StreamChunk]) -> AsyncIterator[StreamChunk]:
        """A reply, as the middleware iterates over it."""
        yielded_before = self._yielded
        async for chunk in chunks:
            if chunk.void:
                self.finish_reason = None
                self._owes_void |= self._yielded > yielded_before
            self.finish_reason = chunk.finish_reason or self.finish_reason
            yield chunk

    async def outward(self, chunks: AsyncIterator[StreamChunk]) -> AsyncIterator[StreamChunk]:
        """What the middleware yields, and what it left out."""
        has_finish_reason = False
        try:
            async for chunk in chunks:
                if not isinstance(chunk, StreamChunk):
                    raise TypeError(f"wrap_model must yield StreamChunks, not {type(chunk).__name__}.")
                if self._owes_void and not chunk.void:
                    yield StreamChunk(void=True)
                if self._owes_void or chunk.void:
                    self._owes_void = has_finish_reason = False
                has_finish_reason |= bool(chunk.finish_reason)
                self._yielded += 1
                yield chunk
        except Exception:
            if self._owes_void:
                yield StreamChunk(void=True)  # middleware further out may try again
            raise
        if self._owes_void:
            has_finish_reason = False
            yield StreamChunk(void=True)
        # Whether there are tool calls is up to the middleware.
        if not has_finish_reason and self.finish_reason not in (None, "tool_calls"):
            yield StreamChunk(finish_reason=self.finish_reason)
