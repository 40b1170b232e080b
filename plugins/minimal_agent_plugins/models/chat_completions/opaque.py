"""Reasoning that a server wants back: collecting it from a reply, and putting it on a later request."""

from typing import Any

from minimal_agent.llm import Message
from minimal_agent_plugins.models.vendors import Dialect, dialect_of

from .wire import as_list, as_object, whole_characters

# Google's documented stand-in for a call that the model did not make itself.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_STREAMED = ("text", "summary")
_ON_MESSAGE = ("reasoning_content", "reasoning_details", "extra_content")


def _provider(backend: str) -> str:
    # The same backend over another wire format is another provider.
    return f"chat:{backend}"


class Collector:
    """Gathers one reply's `Message.opaque`."""

    def __init__(self, backend: str, model: str) -> None:
        self._backend, self._model = backend, model
        self._dialect = dialect_of(backend)
        self._reasoning: list[str] = []
        self.on_message: Any = None
        self.on_calls: dict[str, Any] = {}
        """By the call's position, since its id may be replaced."""
        self._details: list[tuple[dict[str, Any], dict[str, list[str]]]] = []
        self._open: dict[str, int] = {}

    def add_reasoning(self, text: str, *, as_reasoning_content: bool) -> None:
        if self._dialect.needs_reasoning or (as_reasoning_content and self._dialect.echoes_reasoning):
            self._reasoning.append(text)

    def add_details(self, fragments: object, *, whole: bool) -> None:
        for fragment in filter(None, as_list(fragments)):
            key = repr((fragment.get("index"), fragment.get("type")))
            if whole or key not in self._open or _starts_anew(self._details[self._open[key]][0], fragment):
                self._open[key] = len(self._details)
                self._details.append(({}, {}))
            detail, texts = self._details[self._open[key]]
            for name, value in fragment.items():
                if name in _STREAMED and isinstance(value, str):
                    texts.setdefault(name, []).append(value)
                elif value or name not in detail:
                    detail[name] = value

    def result(self, *, has_calls: bool) -> dict[str, Any] | None:
        reasoning = self._reasoning if has_calls or self._dialect.needs_reasoning else []
        if not (reasoning or self.on_message or self.on_calls or self._details):
            return None
        kept = {
            "reasoning_content": whole_characters("".join(reasoning)),
            "reasoning_details": [
                detail | {name: whole_characters("".join(pieces)) for name, pieces in texts.items()}
                for detail, texts in self._details
            ],
            "extra_content": self.on_message,
            "calls": self.on_calls,
        }
        owner = {"provider": _provider(self._backend), "model": self._model}
        return owner | {name: value for name, value in kept.items() if value}


def _starts_anew(detail: dict[str, Any], fragment: dict[str, Any]) -> bool:
    """Some models give every block index 0. Encrypted ones come whole, and a signature ends a block."""
    if detail.get("data") and fragment.get("data"):
        return True
    if detail.get("signature") and fragment.get("text"):
        return True
    return bool(detail.get("id") and fragment.get("id") and detail["id"] != fragment["id"])


def restore(body: dict[str, Any], message: Message, dialect: Dialect, backend: str, model: str) -> None:
    """Give an assistant message's `body` what this server sent with it, or a stand-in that it accepts."""
    calls = body.get("tool_calls", ())
    own = message.opaque if message.opaque and not is_foreign(message, backend) else {}
    if dialect.needs_reasoning:
        body["reasoning_content"] = own.get("reasoning_content", "")
    if own.get("model") == model:  # a signature holds only for the model that made it
        body |= {name: own[name] for name in _ON_MESSAGE if name in own}
        for position, call in enumerate(calls):
            if extra := as_object(own.get("calls")).get(str(position)):
                call["extra_content"] = extra
    if dialect.signs_calls and calls:
        calls[0].setdefault("extra_content", _UNSIGNED)


def is_foreign(message: Message, backend: str) -> bool:
    return message.opaque is not None and message.opaque.get("provider") != _provider(backend)
