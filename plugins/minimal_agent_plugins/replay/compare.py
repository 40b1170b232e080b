"""A recorded request beside today's."""

import json
from collections.abc import Iterator
from difflib import unified_diff

from attrs import frozen

from minimal_agent import Message
from minimal_agent.audit import request_lines
from minimal_agent.llm import ModelRequest


@frozen
class Request:
    messages: list[Message]
    tools: str
    options: str
    """Both as JSON, which is what the model gets."""

    @classmethod
    def of(cls, messages: list[Message], tools: object, options: object) -> "Request":
        return cls(messages, json.dumps(tools or []), json.dumps(options or {}, sort_keys=True))

    @classmethod
    def made(cls, request: ModelRequest) -> "Request":
        tools = [tool.model_dump() for tool in request.tools]
        return cls.of(request.messages, tools, {**request.options, **request.extra})


def diff(old: Request | None, new: Request) -> list[str]:
    before = list(_lines(old)) if old else []
    lines = list(unified_diff(before, list(_lines(new)), "recorded", "now", lineterm=""))
    if lines or not old:
        return lines
    # They read the same, so the difference is one of form, such as text split into parts.
    before, after = ([message.model_dump_json() for message in each.messages] for each in (old, new))
    return list(unified_diff(before, after, "recorded", "now", lineterm="", n=0))


def _lines(request: Request) -> Iterator[str]:
    for name, value in json.loads(request.options).items():
        yield f"[option {name}]"
        yield from json.dumps(value, indent=1, ensure_ascii=False).split("\n")
    yield from request_lines(json.loads(request.tools), request.messages)
