"""Requests in the chat-completions format."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from minimal_agent.llm import LLMTool, Message, ModelRequest, Role, TextPart, ToolCall

from .aliases import call_alias, tool_alias
from .backends import dialect_of
from .pieces import PieceCache
from .wire import dump


class ChatCompletionsEncoder:
    """Writes the model and tools, then the messages, then the options: what changes least comes first."""

    def __init__(self, model: str, backend: str) -> None:
        self._model = model
        self._dialect = dialect_of(backend)
        # A bound method would make a cycle, and keep the conversation's bytes until the next collection.
        legal = self._dialect.call_id
        self._messages = PieceCache(lambda message: dump(_message(message, legal)))
        self._tools: Sequence[LLMTool] | None = None
        self._head = b""
        self._tail = b""

    def encode(self, request: ModelRequest) -> list[bytes]:
        options = self._options(request)
        replaced: dict[str, Any] = {name: options.pop(name) for name in ("model", "tools") if name in options}
        if "messages" in options:
            return [dump({**self._opening(request.tools), **replaced, **options})]
        if replaced or request.tools is not self._tools:
            head = dump({**self._opening(request.tools), **replaced})[:-1] + b',"messages":['
            self._head = self._head if head == self._head else head
            self._tools = None if replaced else request.tools
        tail = b"]," + dump(options)[1:] if options else b"]}"
        self._tail = self._tail if tail == self._tail else tail
        return [self._head, *self._messages.pieces(request.messages), self._tail]

    def _opening(self, tools: Sequence[LLMTool]) -> dict[str, Any]:
        if not tools:
            return {"model": self._model}
        return {"model": self._model, "tools": [_tool(tool) for tool in tools]}

    def _options(self, request: ModelRequest) -> dict[str, Any]:
        options = {name: value for name, value in request.options.items() if value is not None}
        if "max_tokens" in options:
            options[self._dialect.limit_field] = options.pop("max_tokens")
        if "tool_choice" in options:
            options["tool_choice"] = _aliased(options["tool_choice"])
        if not request.tools and "tools" not in request.extra:
            # OpenAI refuses these without tools, where they would change nothing.
            options.pop("parallel_tool_calls", None)
            if options.get("tool_choice") in ("auto", "none"):
                del options["tool_choice"]
        if request.stream:
            options["stream"] = True
            if request.include_usage:
                options["stream_options"] = {"include_usage": True}
        options.update(request.extra)
        return options


def _tool(tool: LLMTool) -> dict[str, Any]:
    function = {"name": tool_alias(tool.name), "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _aliased(choice: Any) -> Any:
    """A `tool_choice`, which names one tool or lists the allowed ones, in the names that the model sees."""
    if isinstance(choice, list):
        return [_aliased(item) for item in choice]
    if isinstance(choice, Mapping):
        return {key: tool_alias(item) if key == "name" else _aliased(item) for key, item in choice.items()}
    return choice


def _message(message: Message, legal_id: re.Pattern[str]) -> dict[str, Any]:
    body: dict[str, Any] = {"role": message.role.value, "content": _content(message)}
    if message.tool_calls:
        body["content"] = body["content"] or None
        body["tool_calls"] = [_call(call, legal_id) for call in message.tool_calls]
    if message.tool_call_id is not None:
        body["tool_call_id"] = call_alias(message.tool_call_id, legal_id)
    return body


def _content(message: Message) -> str | list[dict[str, Any]]:
    parts = message.content
    if not isinstance(parts, list):
        return parts or ""
    # Many servers take a list of parts only from the user.
    if message.role is not Role.USER and all(isinstance(part, TextPart) for part in parts):
        return message.text
    return [part.model_dump(exclude_none=True) for part in parts]


def _call(call: ToolCall, legal_id: re.Pattern[str]) -> dict[str, Any]:
    # Unreadable arguments stay wrapped in their object: servers parse the history's, and fail on them.
    function = {"name": tool_alias(call.name), "arguments": dump(call.arguments).decode()}
    return {"id": call_alias(call.id, legal_id), "type": "function", "function": function}
