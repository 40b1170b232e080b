"""Requests in the chat-completions format."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from minimal_agent.llm import BadRequestError, LLMTool, Message, ModelRequest, Role, TextPart, ToolCall
from minimal_agent_plugins.models.vendors import Dialect, dialect_of, nearest_effort

from .aliases import aliased_keys, aliased_parameters, call_alias, tool_alias
from .citations import with_sources
from .opaque import is_foreign, restore
from .pieces import PieceCache
from .provider_tools import chat_fields
from .schemas import rewrite_schema
from .structured import in_own_mode
from .wire import dump, load

CONTINUITY_TURNS = 3
NO_EFFECT = {"n": 1, "logprobs": False, "top_logprobs": 0, "frequency_penalty": 0, "presence_penalty": 0}


class ChatCompletionsEncoder:
    """Writes the model and tools, then the messages, then the options: what changes least comes first."""

    def __init__(
        self, model: str, backend: str, *, base_model: str | None = None, continuity: bool = False
    ) -> None:
        self._model, self._backend = model, backend
        self._dialect = dialect_of(backend, base_model or model)
        # A bound method would make a cycle, and keep the conversation's bytes until the next collection.
        self._messages = PieceCache(partial(_piece, self._dialect, backend, model, None))
        field = self._dialect.reasoning_field if continuity else None
        self._recent = PieceCache(partial(_piece, self._dialect, backend, model, field)) if field else None
        self._tools: Sequence[LLMTool] | None = None
        self._head = b""
        self._tail = b""

    def encode(self, request: ModelRequest) -> list[bytes]:
        request = in_own_mode(request, self._dialect)
        options = self._options(request)
        if request.provider_tools:
            functions = self._opening(request.tools).get("tools", [])
            options = chat_fields(request.provider_tools, functions) | options
        replaced: dict[str, Any] = {name: options.pop(name) for name in ("model", "tools") if name in options}
        if "messages" in options:
            return [dump({**self._opening(request.tools), **replaced, **options})]
        if replaced or request.tools is not self._tools:
            head = dump({**self._opening(request.tools), **replaced})[:-1] + b',"messages":['
            self._head = _shared(head)
            self._tools = None if replaced else request.tools
        tail = b"]," + dump(options)[1:] if options else b"]}"
        self._tail = self._tail if tail == self._tail else tail
        pieces = [self._head, *self._messages.pieces(request.messages), self._tail]
        if self._recent:
            places = _recent_reasoning(request.messages)
            # The first message leads, so that the others get their commas.
            recent = (
                self._recent.pieces([request.messages[place] for place in (0, *places)]) if places else []
            )
            for place, piece in zip(places, recent[1:], strict=True):
                pieces[place + 1] = piece if place else piece.removeprefix(b",")
        return pieces

    def _opening(self, tools: Sequence[LLMTool]) -> dict[str, Any]:
        if not tools:
            return {"model": self._model}
        return {"model": self._model, "tools": [_tool(tool, self._dialect) for tool in tools]}

    def _options(self, request: ModelRequest) -> dict[str, Any]:
        options = {name: value for name, value in request.options.items() if value is not None}
        dialect = self._dialect
        for name in dialect.refused:
            if name in options and options.pop(name) != NO_EFFECT.get(name):
                raise BadRequestError(f"{self._model} on {self._backend} takes no {name}. Leave it out.")
        for name, theirs in (("max_tokens", dialect.limit_field), *dialect.renamed.items()):
            if name in options:
                options[theirs] = options.pop(name)
        if "tool_choice" in options:
            options["tool_choice"] = _aliased(options["tool_choice"])
        if not (request.tools or request.provider_tools) and "tools" not in request.extra:
            # OpenAI refuses these without tools, where they would change nothing.
            options.pop("parallel_tool_calls", None)
            if options.get("tool_choice") in ("auto", "none"):
                del options["tool_choice"]
        if request.stream:
            options["stream"] = True
            if request.include_usage:
                options["stream_options"] = {"include_usage": True}
        for name in dialect.dropped:
            options.pop(name, None)
        if dialect.asks_to_cache:
            options["cache_control"] = {"type": "ephemeral"}
        if request.tools and dialect.effort_with_chat_tools:
            options["reasoning_effort"] = dialect.effort_with_chat_tools
        options.update(request.extra)
        if effort := options.get("reasoning_effort"):
            options["reasoning_effort"] = nearest_effort(effort, dialect, "chat")
            if not options["reasoning_effort"]:
                del options["reasoning_effort"]
        return options


def _recent_reasoning(messages: list[Message]) -> list[int]:
    """The places of those of the latest assistant messages that have reasoning."""
    replies = (place for place in reversed(range(len(messages))) if messages[place].role is Role.ASSISTANT)
    return sorted(place for place in islice(replies, CONTINUITY_TURNS) if messages[place].reasoning)


def _piece(
    dialect: Dialect, backend: str, model: str, reasoning_field: str | None, message: Message
) -> bytes:
    body = _message(message, dialect)
    if message.role is Role.ASSISTANT:
        restore(body, message, dialect, backend, model)
        if (
            reasoning_field
            and message.reasoning
            and not ("reasoning_details" in body or is_foreign(message, backend))
        ):
            body[reasoning_field] = message.reasoning
    return dump(body)


def _tool(tool: LLMTool, dialect: Dialect) -> dict[str, Any]:
    parameters = _rewritten(dump(tool.parameters), dialect.schemas) if dialect.schemas else tool.parameters
    if dialect.aliases_parameters:
        parameters = aliased_parameters(parameters)
    function = {"name": tool_alias(tool.name), "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


@lru_cache(64)
def _shared(head: bytes) -> bytes:
    """One copy for all the sessions of an agent."""
    return head


@lru_cache(1024)
def _rewritten(schema: bytes, dialect: str) -> dict[str, Any]:
    """Every session sends the same ones."""
    return rewrite_schema(load(schema), dialect)


def _aliased(choice: Any) -> Any:
    """A `tool_choice`, which names one tool or lists the allowed ones, in the names that the model sees."""
    if isinstance(choice, list):
        return [_aliased(item) for item in choice]
    if isinstance(choice, Mapping):
        return {key: tool_alias(item) if key == "name" else _aliased(item) for key, item in choice.items()}
    return choice


def _message(message: Message, dialect: Dialect) -> dict[str, Any]:
    body: dict[str, Any] = {"role": message.role.value, "content": _content(message)}
    if message.tool_calls:
        body["content"] = body["content"] or None
        body["tool_calls"] = [_call(call, dialect) for call in message.tool_calls]
    if message.tool_call_id is not None:
        body["tool_call_id"] = call_alias(message.tool_call_id, dialect.call_id)
    return body


def _content(message: Message) -> str | list[dict[str, Any]]:
    parts = message.content
    if not isinstance(parts, list):
        return with_sources(message)
    # Many servers take a list of parts only from the user.
    if message.role is not Role.USER and all(isinstance(part, TextPart) for part in parts):
        return message.text
    return [part.model_dump(exclude_none=True) for part in parts]


def _call(call: ToolCall, dialect: Dialect) -> dict[str, Any]:
    # Unreadable arguments stay wrapped in their object: servers parse the history's, and fail on them.
    arguments = aliased_keys(call.arguments) if dialect.aliases_parameters else call.arguments
    function = {"name": tool_alias(call.name), "arguments": dump(arguments).decode()}
    return {"id": call_alias(call.id, dialect.call_id), "type": "function", "function": function}
