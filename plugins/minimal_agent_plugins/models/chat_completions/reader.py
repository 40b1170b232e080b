"""Replies in the chat-completions format."""

from typing import Any

from minimal_agent.llm import ModelRequest, StreamChunk, ToolCallDelta, Usage

from .backends import Target
from .calls import CallTracker
from .citations import chat_citations
from .failures import broken, foreign, parse_reply, refusal
from .opaque import Collector
from .stops import FAILED, meaning_of
from .wire import as_amount, as_count, as_list, as_object, as_text


class ReplyReader:
    """Reads one reply. Of several choices it follows the first; the others are in `raw`."""

    def __init__(self, target: Target, request: ModelRequest) -> None:
        self._target = target
        self._want_raw = request.want_raw
        # A `ReasoningConfig` that names no field has this one.
        self._own_field = None if request.reasoning_field == "reasoning_content" else request.reasoning_field
        self._calls = CallTracker(request.tools)
        self._kept = Collector(target.backend, target.model)
        self._opaque: dict[str, Any] | None = None
        self.finished = False

    def whole(self, data: bytes) -> StreamChunk:
        """A reply that came as one JSON document."""
        body = parse_reply(self._target, data, "object")
        choice = _first_choice(body)
        chunk = self._chunk(body, choice, as_object(choice.get("message")), whole=True)
        if not (choice.get("message") or self.finished):
            raise broken(self._target, "has no message") if "choices" in body else foreign(self._target, data)
        if opaque := self._kept.result(has_calls=self._calls.count > 0):
            return (chunk or StreamChunk()).model_copy(update={"opaque": opaque})
        return chunk or StreamChunk()

    def end(self) -> StreamChunk | None:
        """The last chunk of a complete stream, if a name was held or the server wants something back."""
        names, opaque = self._calls.held_names(), self._new_opaque()
        return StreamChunk(tool_calls=names or None, opaque=opaque) if names or opaque else None

    def _new_opaque(self) -> dict[str, Any] | None:
        """What the server wants back, unless a chunk has carried the same."""
        before, self._opaque = self._opaque, self._kept.result(has_calls=self._calls.count > 0)
        return None if self._opaque == before else self._opaque

    def event(self, name: bytes, data: bytes) -> StreamChunk | None:
        """One event of a stream. None if it holds nothing for the caller."""
        if name == b"error":
            raise refusal(self._target, data)
        if name == b"ping":
            return None
        body = parse_reply(self._target, data, "object")
        choice = _first_choice(body)
        chunk = self._chunk(body, choice, as_object(choice.get("delta")), whole=False)
        # Callers look for the usage on the last chunk, so this needs none after it.
        if self.finished and chunk and chunk.usage and (opaque := self._new_opaque()):
            return chunk.model_copy(update={"opaque": opaque})
        return chunk

    def _chunk(
        self, body: dict[str, Any], choice: dict[str, Any], delta: dict[str, Any], *, whole: bool
    ) -> StreamChunk | None:
        finish = choice.get("finish_reason")
        if finish == "error" or choice.get("error"):
            raise refusal(self._target, choice)
        # This runs for every token, so a field costs nothing unless it is there.
        fields: dict[str, Any] = {}
        content = delta.get("content")
        is_text = isinstance(content, str)
        if content:
            fields["text"] = content if is_text else _text_of_parts(content)
        if len(delta) > 1 or not is_text:
            self._add_besides_text(fields, delta, whole)
        may_cite = "annotations" in delta or "executed_tools" in delta
        may_cite = may_cite or "search_results" in body or "citations" in body
        if may_cite and (cited := chat_citations(body, delta)):
            fields["citations"] = cited
        if finish and isinstance(finish, str):
            # OpenRouter may say "stop" of a reply that its upstream gave up on.
            native = as_text(choice.get("native_finish_reason"))
            fields["finish_reason"] = native if meaning_of(native) == FAILED else finish
            self.finished = True
            if names := self._calls.held_names():
                fields["tool_calls"] = [*fields.get("tool_calls", ()), *names]
        reported = body.get("usage") or ("x_groq" in body and as_object(body["x_groq"]).get("usage"))
        if reported and (usage := _usage(as_object(reported))):
            fields["usage"] = usage
        if self._want_raw and (fields or whole or _has_more(body, choice)):
            from openai.types.chat import ChatCompletion, ChatCompletionChunk

            kind: Any = ChatCompletion if whole else ChatCompletionChunk
            fields["raw"] = kind.construct(**body)
        if not fields:
            return None
        # As `StreamChunk(**fields)`, at two thirds of the cost.
        chunk: StreamChunk = StreamChunk.__pydantic_validator__.validate_python(fields)
        return chunk

    def _add_besides_text(self, fields: dict[str, Any], delta: dict[str, Any], whole: bool) -> None:
        if reasoning := self._reasoning(delta):
            fields["reasoning"] = reasoning
            self._kept.add_reasoning(reasoning, as_reasoning_content=bool(delta.get("reasoning_content")))
        if "reasoning_details" in delta:
            self._kept.add_details(delta["reasoning_details"], whole=whole)
        if "extra_content" in delta:
            self._kept.on_message = delta["extra_content"] or self._kept.on_message
        if refused := delta.get("refusal"):
            fields["refusal"] = as_text(refused)
        if (fragments := delta.get("tool_calls")) and (calls := self._deltas(fragments, whole)):
            fields["tool_calls"] = calls

    def _reasoning(self, delta: dict[str, Any]) -> str:
        """From the first place that has any, since some servers send it in two."""
        if self._own_field:
            return as_text(delta.get(self._own_field))
        if text := delta.get("reasoning_content") or delta.get("reasoning"):
            return as_text(text)
        if details := delta.get("reasoning_details"):
            return "".join(as_text(each.get("text") or each.get("summary")) for each in as_list(details))
        if isinstance(parts := delta.get("content"), list):  # Mistral
            thoughts = (part.get("thinking") for part in as_list(parts))
            return "".join(as_text(each) or _text_of_parts(each) for each in thoughts)
        return ""

    def _deltas(self, fragments: object, whole: bool) -> list[ToolCallDelta]:
        deltas = []
        for fragment in map(as_object, fragments if isinstance(fragments, list) else [fragments]):
            if delta := self._calls.delta(fragment, whole=whole):
                deltas.append(delta)
            if extra := fragment.get("extra_content"):
                self._kept.on_calls[str(self._calls.position)] = extra
        return deltas


def _first_choice(body: dict[str, Any]) -> dict[str, Any]:
    choices = body.get("choices")
    if isinstance(choices, list):
        for choice in choices:
            if isinstance(choice, dict) and not choice.get("index"):
                return choice
    return {}


def _has_more(body: dict[str, Any], choice: dict[str, Any]) -> bool:
    """Whether a chunk holds what only `raw` can show: log probabilities, or another choice."""
    choices = body.get("choices")
    return bool(choice.get("logprobs")) or (isinstance(choices, list) and len(choices) > bool(choice))


def _text_of_parts(content: object) -> str:
    return "".join(as_text(part.get("text")) for part in as_list(content) if part.get("type") == "text")


def _usage(usage: dict[str, Any]) -> Usage | None:
    prompt = as_count(usage.get("prompt_tokens")) or 0
    completion = as_count(usage.get("completion_tokens")) or 0
    cost = as_amount(usage.get("cost"))
    if not (prompt or completion or cost):
        return None  # zeros are a placeholder, and would make the call look free
    if cost is not None and usage.get("is_byok"):
        # With the user's own upstream key, OpenRouter's `cost` is only its fee.
        upstream = as_amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
        cost = None if upstream is None else cost + upstream
    details = as_object(usage.get("prompt_tokens_details"))
    # Then as DeepSeek and Mistral say it, and Together and Moonshot.
    places = map(usage.get, ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"))
    counts = [count for count in map(as_count, (details.get("cached_tokens"), *places)) if count is not None]
    total = as_count(usage.get("total_tokens")) or prompt + completion
    reasoning = as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))
    if prompt and (thought := total - prompt - completion) > 0:
        # Gemini bills thinking as output, but counts it only in the total.
        completion, reasoning = completion + thought, reasoning or thought
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion,
        total_tokens=total,
        reasoning_tokens=reasoning,
        cached_tokens=max(counts, default=None),
        cache_write_tokens=as_count(details.get("cache_write_tokens")),
        audio_tokens=as_count(details.get("audio_tokens")) or None,
        cost_usd=cost,
    )
