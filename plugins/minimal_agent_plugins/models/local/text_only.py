"""Keeps media from a model that reads only text."""

from collections.abc import Sequence

from attrs import evolve

from minimal_agent.llm import ContentPart, Encoder, Message, ModelRequest, TextPart

LEFT_OUT = "[An attachment was left out, because this model reads only text.]"


class TextOnlyEncoder:
    """llama.cpp refuses a request that holds an image, so one image would end a session for good."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        # Holding the original keeps its id from being reused.
        self._replaced: dict[int, tuple[Message, Message]] = {}

    def encode(self, request: ModelRequest) -> list[bytes]:
        self._replaced = {
            id(message): self._replaced.get(id(message)) or (message, _as_text(message.content, message))
            for message in request.messages
            if isinstance(message.content, list)
        }
        messages = [self._replaced[id(m)][1] if id(m) in self._replaced else m for m in request.messages]
        return self._encoder.encode(evolve(request, messages=messages))


def _as_text(parts: Sequence[ContentPart], message: Message) -> Message:
    text = "\n".join(part.text if isinstance(part, TextPart) else LEFT_OUT for part in parts)
    return message.model_copy(update={"content": text})
