"""What differs between two calls."""

import json
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from typing import Any

from minimal_agent._values.codec import digest
from minimal_agent._values.messages import Message, Role

from .calls import ReconstructedCall


def diff_calls(old: ReconstructedCall, new: ReconstructedCall, *, messages: bool = False) -> list[str]:
    """A unified diff of the model, the system prompt, the tools and, if asked, the conversation."""

    def lines(call: ReconstructedCall) -> list[str]:
        shown = [each for each in call.messages if messages or each.role is Role.SYSTEM]
        return [f"[model] {call.model} ({call.backend})", *request_lines(call.tools or (), shown)]

    return list(unified_diff(lines(old), lines(new), old.call_id, new.call_id, lineterm=""))


def request_lines(tools: Iterable[dict[str, Any]], messages: Iterable[Message]) -> Iterator[str]:
    """A request as lines for a person to compare."""
    for tool in tools:
        yield f"[tool {tool['name']}]"
        yield from tool["description"].split("\n")
        yield from json.dumps(tool["parameters"], indent=1, ensure_ascii=False).split("\n")
    for message in messages:
        yield f"[{message.role} {message.tool_call_id}]" if message.tool_call_id else f"[{message.role}]"
        yield from (f"(reasoning) {line}" for line in (message.reasoning or "").splitlines())
        if message.text:
            yield from message.text.split("\n")
        for part in message.content if isinstance(message.content, list) else ():
            if part.type != "text":
                yield f"({part.type} {digest(part.model_dump_json().encode()).hex()[:12]})"
        for call in message.tool_calls or ():
            yield f"> {call.name} {json.dumps(call.arguments, ensure_ascii=False)} ({call.id})"
