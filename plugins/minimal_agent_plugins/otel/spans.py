"""A session's events as GenAI spans: an agent's run, its model calls and its tool calls."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

from minimal_agent import Message, Role
from minimal_agent.agent import AgentSpec
from minimal_agent.bus import (
    AgentSpawned,
    CallFailed,
    CallRequested,
    CallResponded,
    Event,
    MessageAdded,
    RunEnded,
    RunStarted,
    ToolEnded,
    ToolStarted,
)
from minimal_agent_plugins._shared.text import sendable

from .export import Telemetry

if TYPE_CHECKING:
    from opentelemetry.trace import Span

MAX_CONTENT = 16_000
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_TRACED = (
    RunStarted,
    RunEnded,
    CallRequested,
    CallResponded,
    CallFailed,
    ToolStarted,
    ToolEnded,
    AgentSpawned,
)

Key = tuple[str | None, str | None]
"""A scope, and one of its calls. None is its run."""


class Tracing:
    events: tuple[type[Event], ...] = ()

    def __init__(self, telemetry: Telemetry, agent: AgentSpec) -> None:
        if telemetry.is_on:
            self.events = (*_TRACED, MessageAdded) if telemetry.content else _TRACED
        self._telemetry = telemetry
        self._agent = agent.name
        self._open: dict[Key, Span] = {}
        self._models: dict[Key, dict[str, str]] = {}
        self._spawned_by: dict[str | None, Span | None] = {}
        self._unsent: dict[str | None, list[Message]] = {}
        """With content on, each scope's messages since its last span took them."""

    async def consume(self, event: Event) -> None:
        if self._telemetry.sdk is None:
            return
        scope, run = event.scope_id, self._open.get((event.scope_id, None))
        call: Key = (scope, event.call_id)
        match event:
            case MessageAdded():
                self._unsent.setdefault(scope, []).append(event.message)
            case AgentSpawned():
                self._spawned_by[event.agent_id] = self._open.get((scope, event.tool_call_id), run)
            case RunStarted():
                name = "sub-agent" if scope else self._agent
                about = _model(event.model, event.backend) | {"gen_ai.agent.name": name}
                self._start(event, None, "invoke_agent", name, about, self._spawned_by.pop(scope, None))
            case CallRequested():
                operation = "embeddings" if event.backend == "embeddings" else "chat"
                model = _model(event.model, event.backend) | {"gen_ai.operation.name": operation}
                self._models[call] = model
                about = model | (self._input(scope) if operation == "chat" else {})
                self._start(event, event.call_id, operation, event.model, about, run)
            case CallFailed() if event.retry_in and call in self._open:
                self._open[call].add_event("retry", {"error.type": _kind(event.error)}, _time(event))
            case CallResponded() | CallFailed():
                self._end_call(event, call)
            case ToolStarted():
                about = {"gen_ai.tool.name": event.name, "gen_ai.tool.call.id": event.tool_call_id}
                self._start(event, event.tool_call_id, "execute_tool", event.name, about, run)
            case ToolEnded():
                error = None if event.status == "ok" else event.status
                self._end(event, (scope, event.tool_call_id), {}, error)
            case RunEnded():
                for key in [key for key in self._open if key[0] == scope and key[1]]:
                    self._end(event, key, {}, event.status)
                self._unsent.pop(scope, None)
                status = {"minimal_agent.run.status": event.status}
                self._end(event, (scope, None), status, "error" if event.status == "error" else None)

    def _start(
        self,
        event: Event,
        key: str | None,
        operation: str,
        name: str,
        about: dict[str, str],
        parent: "Span | None",
    ) -> None:
        from opentelemetry.context import Context
        from opentelemetry.trace import SpanKind, set_span_in_context

        assert self._telemetry.sdk
        about = about | {"gen_ai.operation.name": operation, "gen_ai.conversation.id": event.session_id or ""}
        self._open[event.scope_id, key] = self._telemetry.sdk.tracer.start_span(
            sendable(f"{operation} {name}"),
            set_span_in_context(parent, Context()) if parent else Context(),
            SpanKind.CLIENT if operation in ("chat", "embeddings") else SpanKind.INTERNAL,
            {name: sendable(value) for name, value in about.items()},
            start_time=_time(event),
        )

    def _end_call(self, event: CallResponded | CallFailed, call: Key) -> None:
        sdk, model = self._telemetry.sdk, self._models.get(call, {})
        assert sdk
        error = _kind(event.error) if isinstance(event, CallFailed) else None
        about: dict[str, Any] = {}
        if isinstance(event, CallResponded) and model.get("gen_ai.operation.name") == "chat":
            about |= self._output(event)
        if isinstance(event, CallResponded) and event.finish_reason:
            about["gen_ai.response.finish_reasons"] = [event.finish_reason]
        if usage := event.usage:
            for kind, count in (("input", usage.prompt_tokens), ("output", usage.completion_tokens)):
                about[f"gen_ai.usage.{kind}_tokens"] = count
                sdk.tokens.record(count, model | {"gen_ai.token.type": kind})
            more = {
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
                "minimal_agent.cost_usd": usage.cost_usd,
            }
            about |= {name: value for name, value in more.items() if value is not None}
        sdk.duration.record(event.latency_ms / 1000, model | ({"error.type": error} if error else {}))
        self._end(event, call, about, error)

    def _end(self, event: Event, key: Key, about: dict[str, Any], error: str | None) -> None:
        from opentelemetry.trace import StatusCode

        self._models.pop(key, None)
        if span := self._open.pop(key, None):
            span.set_attributes(about | ({"error.type": error} if error else {}))
            if error:
                span.set_status(StatusCode.ERROR)
            span.end(_time(event))

    def _input(self, scope: str | None) -> dict[str, str]:
        """Only what is new, since whole histories would grow with the square of the steps."""
        messages = [_message(each) for each in self._unsent.pop(scope, [])]
        return {"gen_ai.input.messages": json.dumps(messages)} if messages else {}

    def _output(self, event: CallResponded) -> dict[str, str]:
        """The model's own messages. Any other that came meanwhile is the next call's input."""
        unsent = self._unsent.pop(event.scope_id, [])
        if others := [each for each in unsent if each.role is not Role.ASSISTANT]:
            self._unsent[event.scope_id] = others
        reason = event.finish_reason or "stop"
        if reason == "tool_calls" or (reason == "stop" and event.tool_calls):
            reason = "tool_call"  # the conventions' word
        replies = [
            _message(each) | {"finish_reason": reason} for each in unsent if each.role is Role.ASSISTANT
        ]
        return {"gen_ai.output.messages": json.dumps(replies)} if replies else {}


def _message(message: Message) -> dict[str, Any]:
    text = message.text[:MAX_CONTENT]
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    if message.role is Role.TOOL:
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": text}]
    for call in message.tool_calls or ():
        whole = json.dumps(call.arguments, ensure_ascii=False)
        arguments = call.arguments if len(whole) <= MAX_CONTENT else whole[:MAX_CONTENT]
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    return {"role": message.role, "parts": parts}


def _model(model: str, backend: str) -> dict[str, str]:
    return {"gen_ai.request.model": model, "gen_ai.provider.name": _PROVIDERS.get(backend, backend)}


def _kind(error: str) -> str:
    """Without the message, which may quote content."""
    return error.partition(":")[0]


def _time(event: Event) -> int:
    return round(datetime.fromisoformat(event.ts).timestamp() * 1000) * 10**6
