"""A recorded request beside today's."""

import json
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from attrs import frozen

from minimal_agent import Message
from minimal_agent.audit import ReconstructedCall, request_lines
from minimal_agent.llm import ModelRequest
from minimal_agent_plugins._shared.audit.versions import Version


@frozen
class Request:
    messages: list[Message]
    tools: str
    options: str
    """Both as JSON, which is what the model gets."""

    @classmethod
    def made(cls, request: ModelRequest) -> "Request":
        return cls(request.messages, _tools(request), _options(request))

    @classmethod
    def recorded(cls, call: ReconstructedCall, given: dict[str, Any]) -> "Request":
        messages = _without_examples(call.message_version().values(), given)
        return cls(messages, json.dumps(call.offered or []), _json(given.get("options")))


class Matcher:
    """Compares one request after another, without reading again the messages and tools that matched."""

    def __init__(self) -> None:
        self._version: Version[Message] = Version([])
        self._expected: list[Message] = []
        """Those that matched are today's own objects, which a list compares by identity."""
        self._tools: list[object] = []
        """The last recorded list that matched, and then today's tools."""

    def matches(self, call: ReconstructedCall, given: dict[str, Any], request: ModelRequest) -> bool:
        version = call.message_version()
        known = version.shared_with(self._version)
        self._version, self._expected[known:] = version, version.values(known)
        messages = _without_examples(self._expected, given)
        if request.messages != messages or _options(request) != _json(given.get("options")):
            return False
        if not self._same_tools(call.offered, request):
            return False
        if messages is self._expected:
            self._expected[known:] = request.messages[known:]
        return True

    def _same_tools(self, offered: list[dict[str, Any]] | None, request: ModelRequest) -> bool:
        # By identity, since two schemas that are equal may still have their keys in another order.
        tools: list[object] = [offered, *request.tools]
        if list(map(id, tools)) != list(map(id, self._tools)):
            if _tools(request) != json.dumps(offered or []):
                return False
            self._tools = tools
        return True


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


def _tools(request: ModelRequest) -> str:
    return json.dumps([tool.model_dump() for tool in request.tools])


def _options(request: ModelRequest) -> str:
    return _json({**request.options, **request.extra})


def _json(options: object) -> str:
    return json.dumps(options, sort_keys=True) if options else "{}"


def _without_examples(messages: list[Message], given: dict[str, Any]) -> list[Message]:
    """An older record has SmolLM2's example turns among its messages. They are now in its chat template."""
    model = given.get("switched") or given.get("model") or {}
    for example in (model.get("profile") or {}).get("examples", ()):
        turns = [Message(**each) for each in example]
        for start in (0, 1):  # after the system message, if there is one
            if messages[start : start + len(turns)] == turns:
                messages = [*messages[:start], *messages[start + len(turns) :]]
                break
    return messages
