"""A run as a stream of typed events."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine
from copy import deepcopy
from typing import Any

from .._engine.loop.answers import Answers
from .._engine.loop.iterating import ReaderQueue
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._values.events import Event, HandedOff, ToolEnded
from .._values.loops import finish
from .._values.messages import Message, Role
from .._values.output import PartialReader
from .._values.replies import StreamChunk
from .stream_events import Discarded, PartialOutput, ReasoningDelta, TextDelta, ToolCalled, ToolReturned

Ask = Callable[[ReaderQueue], Coroutine[Any, Any, AskResult[Any]]]


def stream(ask: Ask) -> AsyncGenerator[Any, None]:
    queue = EventQueue()
    events = _events(ask, queue)
    queue.iterator = weakref.ref(events)
    return events


async def _events(ask: Ask, queue: "EventQueue") -> AsyncGenerator[Any, None]:
    task = asyncio.create_task(ask(queue))
    task.add_done_callback(queue.wake)
    try:
        while queue.items or not task.done():
            if queue.items:
                queue.reader = asyncio.current_task()
                yield queue.items.popleft()
                queue.reader = None
            else:
                await queue.until_more()
    finally:
        task.cancel()
        await finish(asyncio.gather(task, return_exceptions=True))
        queue.stop_listening()
    result = task.result()
    for question in result.questions:
        yield question
    yield result


class EventQueue(ReaderQueue):
    """Turns the chunks and messages that are put in it into events."""

    _run: Run
    _answers: Answers | None = None

    def __init__(self) -> None:
        super().__init__()
        self.stop_listening: Callable[[], None] = lambda: None
        self._names: dict[str, str] = {}
        self._succeeded: set[str] = set()
        self._next_reply()

    def _next_reply(self) -> None:
        self._is_json: bool | None = None
        """Whether the reply's text is the typed answer. None until it begins."""
        self._answer_index: int | None = None
        self._partial: PartialReader | None = None

    def begin(self, run: Run, answers: Answers) -> None:
        self._run, self._answers = run, answers
        self.stop_listening = run.scope.bus.listen(self._hear)
        # A run that goes on may have calls left from before.
        replies = (each for each in reversed(run.scope.log.live) if each.role is Role.ASSISTANT)
        if reply := next(replies, None):
            self._names = {call.id: call.name for call in reply.tool_calls or ()}

    def discard(self, reason: str) -> None:
        self._next_reply()
        self._emit(Discarded(reason))

    def put(self, item: Message | StreamChunk) -> None:
        if isinstance(item, StreamChunk):
            self._read_chunk(item)
        elif item.role is Role.ASSISTANT:
            self._read_reply(item)
        elif (id := item.tool_call_id) and not self._is_answer(name := self._names.get(id, "")):
            self._emit(ToolReturned(name, item.text, id, id in self._succeeded))
        self.wake()  # the run waits for the reader, also where there is nothing to read

    def _emit(self, event: object) -> None:
        self.items.append(event)
        self.wake()

    def _hear(self, event: Event) -> None:
        if event.run_id != self._run.id:
            return
        if isinstance(event, ToolEnded) and event.status == "ok":
            self._succeeded.add(event.tool_call_id)
        elif isinstance(event, HandedOff):
            self._emit(event)

    def _is_answer(self, tool: str | None) -> bool:
        return bool(self._answers and self._answers.type and tool == self._answers.tool_name)

    def _read_chunk(self, chunk: StreamChunk) -> None:
        if chunk.void:
            self.discard("The reply broke off.")
        if chunk.reasoning:
            self._emit(ReasoningDelta(chunk.reasoning))
        if text := chunk.text or chunk.refusal:
            self._read_text(text)
        for delta in chunk.tool_calls or ():
            if self._answer_index is None and self._is_answer(delta.name):
                self._answer_index, self._partial = delta.index, None
            if delta.index == self._answer_index and delta.arguments:
                self._read_answer(delta.arguments)

    def _read_text(self, text: str) -> None:
        if self._is_json is None:
            is_typed = bool(self._answers and self._answers.type)
            if is_typed and text.isspace():
                return
            self._is_json = is_typed and text.lstrip().startswith(("{", "[", "`"))
        if not self._is_json:
            self._emit(TextDelta(text))
        elif self._answer_index is None:
            self._read_answer(text)

    def _read_answer(self, text: str, *, is_last: bool = False) -> None:
        assert self._answers and self._answers.type
        self._partial = self._partial or self._answers.type.partial_reader()
        if news := self._partial.add(text, is_last=is_last):
            self._emit(PartialOutput(*news))

    def _read_reply(self, reply: Message) -> None:
        if self._partial:
            self._read_answer("", is_last=True)
        elif self._is_json is None and reply.text and not (self._answers and self._answers.type):
            self._emit(TextDelta(reply.text))  # no model streamed it: a tool or a plugin ended the run
        self._next_reply()
        for use in reply.provider_tool_uses or ():
            self._emit(use.model_copy(deep=True))
        for citation in reply.citations or ():
            self._emit(citation)
        for call in reply.tool_calls or ():
            self._names[call.id] = call.name
            if not self._is_answer(call.name):
                self._emit(ToolCalled(call.name, deepcopy(call.arguments), call.id))
