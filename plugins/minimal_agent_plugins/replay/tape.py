"""The recorded answers to what an assembly asks of the world."""

import json
from collections.abc import Sequence
from typing import Any

from attrs import frozen

from minimal_agent import Message, SessionView, llm
from minimal_agent.context_sources import ContextSource, Placement
from minimal_agent.llm import LLMError, ModelRequest, StreamChunk, ToolCallDelta

from .compare import Request, diff
from .report import Difference, Replay


@frozen
class SideCall:
    call_id: str
    request: Request
    reply: Message | None
    outcome: dict[str, Any]
    """The payload of its last event."""


@frozen
class _OlderSource:
    """A source as it was before its text stayed. The tape answers for it."""

    name: str
    placement: Placement
    tag: str | None

    async def gather(self, session: SessionView, *_: Any, **services: Any) -> None:
        return None


class RecordedTape:
    def __init__(self, report: Replay) -> None:
        self._report = report
        self.cue("", 0, {}, [])

    def cue(self, call_id: str, run: int, given: dict[str, Any], sides: list[SideCall]) -> None:
        self._call_id, self._run, self._given, self._sides = call_id, run, given, sides

    def differs(self, what: str, lines: list[str], call_id: str | None = None) -> None:
        found = Difference(call_id or self._call_id, self._run, what, lines)
        self._report.difference = self._report.difference or found

    def as_recorded(self, sources: Sequence[ContextSource]) -> Sequence[ContextSource]:
        if any(key.startswith("source:stays:") for key in self._given):
            return sources
        # The record is from before any source stayed, and before some of those existed.
        placed: list[ContextSource] = []
        for source in sources:
            placement = Placement(getattr(source, "placement", Placement.SESSION))
            if not getattr(source, "stays", False):
                placed.append(source)
            elif f"source:{placement}:{source.name}" in self._given:
                placed.append(_OlderSource(source.name, placement, getattr(source, "tag", None)))
        return placed

    def source(self, key: str) -> Any:
        # A new source's text is unknown, so it shows in the diff along with whatever else changed.
        return self._given.get(f"source:{key}", "(a new source, with no recorded output)")

    def answer(self, request: ModelRequest) -> StreamChunk:
        made = Request.made(request)
        # In any order, since a projection may make several at once.
        side = next((each for each in self._sides if each.request == made), None)
        if side is None:
            if self._sides:
                first = self._sides[0]
                self.differs("a side call differs", diff(first.request, made), first.call_id)
            else:
                self.differs("a side call is new", diff(None, made))
            raise LLMError("This call is not in the record.")
        self._sides.remove(side)
        if self._report.ok:
            self._report.matched += 1
        if side.reply is None:
            name, _, message = side.outcome.get("error", "cancelled").partition(": ")
            if name == "cancelled":  # and the assembly went on, so it had set a time limit
                raise TimeoutError
            raise getattr(llm, name, LLMError)(message)
        calls = [
            ToolCallDelta(index=index, id=call.id, name=call.name, arguments=json.dumps(call.arguments))
            for index, call in enumerate(side.reply.tool_calls or ())
        ]
        return StreamChunk(
            text=side.reply.text,
            tool_calls=calls or None,
            finish_reason=side.outcome.get("finish_reason"),
            usage=side.outcome.get("usage"),
        )
