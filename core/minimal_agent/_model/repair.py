"""Making any history one that a strict provider accepts. The transcript is never changed."""

from collections.abc import Sequence

from .._values.messages import ContentPart, Message, Role, TextPart, ToolCall
from .._values.prefix import catch_up, take_in_parts

NO_RESULT = "tool error: outcome unknown: this call's result is not available."
_INPUT = (Role.USER, Role.SYSTEM)


class Repairer:
    """Works only on what changed since the last request.

    A segment is an assistant message and all that follows it up to the next one.
    """

    def __init__(self) -> None:
        self._given: list[Message] = []
        self._made: list[Message] = []
        self._segments: list[tuple[int, int, int]] = []
        """Where each starts in the input, in the output and in the ids."""
        self._ids: dict[str, None] = {}
        """Of the calls, in order."""

    async def prepare(self, messages: list[Message]) -> None:
        """Do most of the work on a long history that is new, without holding the event loop."""
        await take_in_parts(self.repair, len(self._given), messages)

    def repair(self, messages: list[Message]) -> list[Message]:
        start, made = len(self._given), len(self._made)
        same = catch_up(self._given, messages)
        # The last segment is redone unless the next one starts exactly where it ended.
        while self._segments and (start > same or (start == same and not _starts_segment(messages, start))):
            start, made, ids = self._segments.pop()
            while len(self._ids) > ids:
                self._ids.popitem()
        del self._made[made:]
        for end in range(start + 1, len(messages) + 1):
            if _starts_segment(messages, end):
                self._segments.append((start, len(self._made), len(self._ids)))
                self._add_segment(messages[start:end])
                start = end
        return self._made.copy()

    def _add_segment(self, segment: list[Message]) -> None:
        if segment[0].role is Role.ASSISTANT:
            self._add_reply(segment[0], segment[1:])
        for message in segment:
            if message.role in _INPUT and message.content:
                late = message.role is Role.SYSTEM and self._made
                self._made.append(Message(role=Role.USER, content=message.content) if late else message)

    def _add_reply(self, reply: Message, later: list[Message]) -> None:
        if not reply.tool_calls:
            if reply.content or "tool_bytes" in (reply.opaque or ()):
                self._made.append(
                    reply if reply.tool_calls is None else reply.model_copy(update={"tool_calls": None})
                )
            return
        by_id: dict[str | None, list[Message]] = {}
        for result in reversed(later):
            if result.role is Role.TOOL:
                by_id.setdefault(result.tool_call_id or "", []).append(result)
        calls = list(map(self._with_unique_id, reply.tool_calls))
        self._made.append(
            reply if calls == reply.tool_calls else reply.model_copy(update={"tool_calls": calls})
        )
        media: list[ContentPart] = []
        for stored, call in zip(reply.tool_calls, calls, strict=True):
            found = by_id.get(stored.id)
            result = (
                found.pop() if found else Message(role=Role.TOOL, tool_call_id=call.id, content=NO_RESULT)
            )
            if isinstance(result.content, list):
                media += [part for part in result.content if not isinstance(part, TextPart)]
            if result.tool_call_id != call.id or not isinstance(result.content, str):
                result = result.model_copy(update={"tool_call_id": call.id, "content": result.text})
            self._made.append(result)
        if media:
            self._made.append(Message(role=Role.USER, content=media))

    def _with_unique_id(self, call: ToolCall) -> ToolCall:
        unique = call.id
        while not unique or unique in self._ids:
            unique = f"{unique or 'call'}_{len(self._ids)}"
        self._ids[unique] = None
        return call if unique == call.id else call.model_copy(update={"id": unique})


def _starts_segment(messages: list[Message], index: int) -> bool:
    return index == len(messages) or messages[index].role is Role.ASSISTANT


def repair(messages: Sequence[Message]) -> list[Message]:
    """One leading system message at most, nothing empty, and each call directly followed by its result."""
    return Repairer().repair(list(messages))
