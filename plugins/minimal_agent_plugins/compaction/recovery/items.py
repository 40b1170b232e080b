"""The pieces of a conversation that a provider may reject, and where the transcript has each."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from minimal_agent import Message, Role
from minimal_agent.llm import ContentPart, TextPart

Slot = int | Literal["text", "reasoning"]
"""Where in a message: the index of a part, content that is one string, or the provider's own reasoning."""


class Item(NamedTuple):
    index_sent: int
    """Its message's position in the request."""
    slot_sent: Slot
    line: int
    """Its message's position in the transcript."""
    slot: Slot
    value: ContentPart | str | None
    """An attachment, a text, or None for reasoning."""


def items_of(request: Sequence[Message], transcript: Sequence[Message]) -> list[Item]:
    """What a request has of the transcript, oldest first.

    Projections copy messages and drop old ones, so items are matched by content, and from the end.
    """
    stored: dict[Hashable, list[tuple[int, Slot]]] = defaultdict(list)
    for line, message in enumerate(transcript):
        for slot, key, _ in _pieces(message):
            stored[key].append((line, slot))
    sent = [(index, *piece) for index, message in enumerate(request) for piece in _pieces(message)]
    items = []
    for index, slot, key, value in reversed(sent):
        is_prompt = index == 0 and request[0].role is Role.SYSTEM
        if not is_prompt and (places := stored.get(key)):
            items.append(Item(index, slot, *places.pop(), value))
    return items[::-1]


def _pieces(message: Message) -> Iterator[tuple[Slot, Hashable, ContentPart | str | None]]:
    if message.opaque:
        yield "reasoning", id(message.opaque), None
    if isinstance(message.content, list):
        for slot, part in enumerate(message.content):
            value = part.text if isinstance(part, TextPart) else part
            yield slot, (message.role, value), value
    elif message.content or message.role is Role.TOOL:
        # A user's message is sent with the sources' blocks after it.
        words = message.text.partition("\n\n<context name=")[0] if message.role is Role.USER else message.text
        yield "text", (message.role, words), message.text
