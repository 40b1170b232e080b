"""Legal stand-ins for tool names and call ids. Each depends on its original alone, so it never changes."""

import hashlib
import re
from collections.abc import Sequence

from minimal_agent.llm import LLMTool

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")
_ALIAS = re.compile(r"_[0-9a-f]{10}\Z")


def tool_alias(name: str) -> str:
    """A tool's name in a form that every provider accepts."""
    return name if _TOOL_NAME.fullmatch(name) else _alias(name, 64)


def tool_name(alias: str, tools: Sequence[LLMTool]) -> str:
    """The name of the tool that the model knows as `alias`."""
    if not _ALIAS.search(alias):
        return alias
    return next((tool.name for tool in tools if tool_alias(tool.name) == alias), alias)


def call_alias(call_id: str, legal: re.Pattern[str]) -> str:
    """A tool call's id in a form that matches `legal`."""
    return call_id if legal.fullmatch(call_id) else _alias(call_id, 40)


def _alias(text: str, limit: int) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:10]
    return f"{_ILLEGAL.sub('_', text[: limit - 11])}_{digest}"
