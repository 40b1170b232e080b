"""A conversation that the caller keeps: into a new session as `history`, and out again as `messages`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from .._engine.context.context import Context
from .._engine.session.scope import Scope
from .._values.messages import Message, Role
from ..errors import ConfigError

Messages = str | bytes | Iterable["Message | Mapping[str, Any] | Messages"]
"""Messages, their dicts, the JSON text of either, or a list of any of these."""


def load_messages(stored: Messages) -> list[Message]:
    """The messages of a result's `messages_json`, of a list of such texts, or of the same JSON as dicts."""
    return [_message(item, number) for number, item in enumerate(_items(stored), 1)]


def _items(stored: object) -> Iterator[object]:
    if isinstance(stored, str | bytes):
        try:
            stored = json.loads(stored)
        except ValueError as error:
            raise ConfigError(
                f"The history has text that is not JSON: {error}. Pass result.messages, "
                'result.messages_json, or dicts such as {"role": "user", "content": "Hi."}.'
            ) from None
    if isinstance(stored, Message | Mapping | str) or not isinstance(stored, Iterable):
        yield stored
    else:
        for each in stored:
            yield from _items(each)


def _message(item: object, number: int) -> Message:
    try:
        message = Message.model_validate(item)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise ConfigError(f"Message {number} of the history cannot be read. {cause}.") from None
    if message.content is None and not (message.tool_calls or message.reasoning or message.opaque):
        raise ConfigError(f"Message {number} of the history has no 'content'.")
    # A log tells its lines apart by identity, and one object may be in the history twice.
    return message.model_copy() if message is item else message


async def begin_with(context: Context, history: Sequence[Message]) -> None:
    """They go through `Context.add`, so they are redacted and recorded as any message is."""
    async with context.scope.held():
        if context.scope.log.live:
            raise ConfigError(
                "This session has its own messages, so history= would repeat them. Pass only one of the two."
            )
        scope = context.scope
        names: dict[str, str] = {}
        take_in = scope.steps_at("take_in_result")
        for message in history:
            names |= {call.id: call.name for call in message.tool_calls or ()}
            if message.role is not Role.TOOL or not take_in:
                context.add(message)
                continue
            tool = scope.wiring.catalog.by_name.get(names.get(message.tool_call_id or "", ""))
            for result in context._admit(message):
                for step in take_in:
                    result = await step(tool, result)
                context._keep(result)


async def portable(messages: Iterable[Message], scope: Scope) -> list[Message]:
    """With the data of their images and files, and long results whole, which the session keeps apart."""
    whole = list(messages)
    for restore in reversed(scope.steps_at("restore_result")):
        whole = [await restore(each) if each.role is Role.TOOL else each for each in whole]
    for restore in reversed(scope.steps_at("restore_part")):
        for index, message in enumerate(whole):
            if isinstance(message.content, list):
                parts = [await restore(part) for part in message.content]
                whole[index] = message.model_copy(update={"content": parts})
    return whole
