"""Noticing a tool call that a weak model wrote as text. It is never run, since it may be a quotation."""

import json
import re
from collections.abc import Sequence

from ..._values.provider import LLMTool

MAX_WRITTEN_CALLS = 2
WRITTEN_CALL = "You wrote a tool call as text, so nothing ran. Make a real tool call, or answer in words."

_ONLY_A_FENCE = re.compile(r"```\w*\n((?:(?!```).)*)```", re.DOTALL)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_TAG = re.compile(r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*(?:[{\[]|[\w-]+\s*[<{\[(])|<function=")
_JSON_LINE = re.compile(r"^[{\[]", re.MULTILINE)
_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input"}


def is_written_call(text: str, tools: Sequence[LLMTool]) -> bool:
    """Whether a reply is a call, or leads up to one. One within a sentence, or shown as code, is quoted."""
    if not tools or not any(mark in text for mark in "<{["):
        return False
    text, names = text.strip(), [tool.name for tool in tools]
    fenced = _ONLY_A_FENCE.fullmatch(text)
    text = fenced[1].strip() if fenced else _CODE.sub("code", text)
    if tag := _TAG.search(text):
        stands_alone = text[: tag.start()].endswith("\n") or text.endswith(("</tool_call>", "</function>"))
        return tag.start() == 0 or (stands_alone and any(name in text[tag.start() :] for name in names))
    line = _JSON_LINE.search(text)
    if line is None:
        return False
    try:
        value, end = json.JSONDecoder().raw_decode(text, line.start())
        return _is_call(value, names) and text[end:].lstrip(" \n;,")[:1] in ("", "{")
    except (ValueError, RecursionError):
        return False


def _is_call(value: object, names: list[str]) -> bool:
    if isinstance(value, list):
        return any(_is_call(each, names) for each in value)
    if not isinstance(value, dict) or "description" in value:  # a tool's definition has one
        return False
    if any(value.get(key) in names for key in ("name", "tool", "function")):
        return not _ARGUMENT_KEYS.isdisjoint(value)
    return any(_is_call(value.get(key), names) for key in ("function", "tool_call", "tool_calls"))
