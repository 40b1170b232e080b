"""Replies and tool results as AG-UI's events."""

import json
from collections.abc import Iterator, Sequence
from uuid import uuid4

from ag_ui import core

from minimal_agent import Message, Role

Events = Iterator[core.BaseEvent]


class Replies:
    def __init__(self, known: Sequence[core.Message]) -> None:
        self._known = list(known)
        """The client's whole messages."""
        self._start()

    def _start(self) -> None:
        self._id = str(uuid4())
        self._text: list[str] = []
        self._thoughts: dict[str, list[str]] = {}
        self._thinking: str | None = None

    def delta(self, reasoning: str, text: str) -> Events:
        if reasoning:
            if not self._thinking:
                self._thinking = str(uuid4())
                yield core.ReasoningStartEvent(message_id=self._thinking)
                yield core.ReasoningMessageStartEvent(message_id=self._thinking, role="reasoning")
            self._thoughts.setdefault(self._thinking, []).append(reasoning)
            yield core.ReasoningMessageContentEvent(message_id=self._thinking, delta=reasoning)
        if text:
            yield from self._end_thought()
            if not self._text:
                yield core.TextMessageStartEvent(message_id=self._id, role="assistant")
            self._text.append(text)
            yield core.TextMessageContentEvent(message_id=self._id, delta=text)

    def void(self) -> Events:
        """Take back the reply so far. Only a snapshot can."""
        if self._text or self._thoughts:
            yield from self._end()
            yield core.MessagesSnapshotEvent(messages=self._known)
            self._start()

    def message(self, message: Message) -> Events:
        if message.role is Role.TOOL and message.tool_call_id:
            id, call_id = str(uuid4()), message.tool_call_id
            self._known.append(core.ToolMessage(id=id, tool_call_id=call_id, content=message.text))
            yield core.ToolCallResultEvent(
                message_id=id, tool_call_id=call_id, content=message.text, role="tool"
            )
        elif message.role is Role.ASSISTANT:
            yield from self._reply(message)

    def missed(self, transcript: Sequence[Message]) -> Events:
        """What happened since an interrupt: all from the first result that the client lacks."""
        have = {each.tool_call_id for each in self._known if isinstance(each, core.ToolMessage)}
        replies = [each for each in self._known if isinstance(each, core.AssistantMessage)]
        lacking = {call.id for each in replies[-1:] for call in each.tool_calls or ()} - have
        start = next(
            (at for at, each in enumerate(transcript) if each.tool_call_id in lacking), len(transcript)
        )
        for each in transcript[start:]:
            if each.tool_call_id not in have:
                yield from self.message(each)

    def _reply(self, message: Message) -> Events:
        if self._text and "".join(self._text) != message.text:
            yield from self.void()
        unsent_reasoning = "" if self._thoughts else message.reasoning or ""
        yield from self.delta(unsent_reasoning, "" if self._text else message.text)
        yield from self._end()
        calls = []
        for call in message.tool_calls or ():
            arguments = json.dumps(call.arguments)
            calls.append(
                core.ToolCall(id=call.id, function=core.FunctionCall(name=call.name, arguments=arguments))
            )
            yield core.ToolCallStartEvent(
                tool_call_id=call.id, tool_call_name=call.name, parent_message_id=self._id
            )
            yield core.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments)
            yield core.ToolCallEndEvent(tool_call_id=call.id)
        self._known += [
            core.ReasoningMessage(id=id, content="".join(each)) for id, each in self._thoughts.items()
        ]
        self._known.append(core.AssistantMessage(id=self._id, content=message.text, tool_calls=calls or None))
        self._start()

    def _end_thought(self) -> Events:
        if self._thinking:
            yield core.ReasoningMessageEndEvent(message_id=self._thinking)
            yield core.ReasoningEndEvent(message_id=self._thinking)
            self._thinking = None

    def _end(self) -> Events:
        yield from self._end_thought()
        if self._text:
            yield core.TextMessageEndEvent(message_id=self._id)
