"""What the JSON formats share."""

import json
import re
from collections.abc import Iterable
from typing import Any

from .conversation import Step

_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON allows these, but they drive a terminal or end a line.
_CONTROL = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def to_json(value: object, indent: int | None = None) -> str:
    text = _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False, indent=indent))
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def present(**values: Any) -> dict[str, Any]:
    """Without those that are None, or an empty list or dict."""
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def tool_definitions(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Each tool that these replies were offered, in OpenAI's form."""
    lists = {id(step.tools): step.tools for step in steps}
    tools = {tool["name"]: tool for each in lists.values() for tool in each}
    fields = ("name", "description", "parameters")
    return [
        {"type": "function", "function": {key: tool[key] for key in fields if key in tool}}
        for tool in tools.values()
    ]
