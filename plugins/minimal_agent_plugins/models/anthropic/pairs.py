"""The API wants each use of its own tools followed by the result, which may come in a later reply."""

from collections.abc import Mapping
from itertools import groupby

from minimal_agent.llm import GO_ON, Message, Role

from .blocks import Block, is_vendors, layout_of


def is_open(layout: list[Block]) -> bool:
    """Whether a reply has a use without its result, or a result without its use."""
    return _uses(layout) != _results(layout)


def paired(messages: list[Message], owner: Mapping[str, str], *, can_go_on: bool) -> list[Message]:
    """A paused reply goes back as it is. Halves that compaction or a new message left alone are dropped."""
    if not any(each.opaque and "open" in each.opaque for each in messages):
        return messages
    if can_go_on:
        messages = [each for at, each in enumerate(messages) if not _is_nudge(messages, at, owner)]
    made: list[Message] = []
    for _, group in groupby(messages, lambda each: each.role is Role.USER):
        turn = list(group)
        layouts = [layout_of(each, owner) for each in turn]
        slots = [slot for layout in layouts for slot in layout]
        uses, results = _uses(slots), _results(slots)
        if can_go_on and len(made) + len(turn) == len(messages):
            replies = [at for at, each in enumerate(turn) if each.role is Role.ASSISTANT]
            results |= _uses(layouts[replies[-1]]) if replies else set()  # the API runs these next
        alone = uses ^ results
        for message, layout in zip(turn, layouts, strict=True):
            kept = [slot for slot in layout if (slot.get("tool_use_id") or slot.get("id")) not in alone]
            opaque = {**(message.opaque or {}), "blocks": kept}
            made.append(
                message if len(kept) == len(layout) else message.model_copy(update={"opaque": opaque})
            )
    return made


def _is_nudge(messages: list[Message], at: int, owner: Mapping[str, str]) -> bool:
    if not at or messages[at].role is not Role.USER or messages[at].content != GO_ON:
        return False
    before, after = layout_of(messages[at - 1], owner), messages[at + 1 : at + 2]
    return bool(before) and is_vendors(before[-1]) and all(each.role is Role.ASSISTANT for each in after)


def _uses(layout: list[Block]) -> set[object]:
    return {slot.get("id") for slot in layout if slot["type"].endswith("_tool_use")}


def _results(layout: list[Block]) -> set[object]:
    return {slot.get("tool_use_id") for slot in layout if slot["type"].endswith("_tool_result")}
