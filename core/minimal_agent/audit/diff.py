"""What differs between two calls."""

import json
from collections.abc import Iterator
from difflib import unified_diff

from ..internal.codec import sha256_ref
from ..llm.messages import Role
from .calls import ReconstructedCall


def diff_calls(old: ReconstructedCall, new: ReconstructedCall, *, messages: bool = False) -> list[str]:
    """A unified diff of the model, the system prompt, the tools and, if asked, the conversation."""
    before, after = list(_lines(old, messages)), list(_lines(new, messages))
    return list(unified_diff(before, after, old.call_id, new.call_id, lineterm=""))


def _lines(call: ReconstructedCall, conversation: bool) -> Iterator[str]:
    yield f"[model] {call.model} ({call.backend})"
    for tool in call.tools or ():
        yield f"[tool {tool['name']}]"
        yield from tool["description"].split("\n")
        yield from json.dumps(tool["parameters"], indent=1, ensure_ascii=False).split("\n")
    for message in call.messages:
        if conversation or message.role is Role.SYSTEM:
            yield f"[{message.role}]"
            yield from message.text.split("\n") if message.text else ()
            for part in message.content if isinstance(message.content, list) else ():
                if part.type != "text":
                    yield f"({part.type} {sha256_ref(part.model_dump_json().encode())[:19]})"
            for each in message.tool_calls or ():
                yield f"> {each.name} {json.dumps(each.arguments, ensure_ascii=False)}"
