"""Legal stand-ins for names and call ids. Each depends on its original alone, so it never changes."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from minimal_agent.llm import LLMTool

from .wire import as_object

_PARAMETER = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")
_ALIAS = re.compile(r"_[0-9a-f]{10}\Z")
_QUOTED_ALIAS = re.compile(r'_[0-9a-f]{10}"')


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
    if legal.fullmatch(call_id):
        return call_id
    alias = _alias(call_id, 40)
    return alias if legal.fullmatch(alias) else alias[-9:]  # Mistral takes nine letters or digits


def aliased_keys(named: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments or a schema's properties, under names that Claude accepts."""
    return {_parameter_alias(name): value for name, value in named.items()}


def aliased_parameters(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A schema with a plain object at its root, under those names. Only the root's are restricted."""
    made = {**schema, "properties": aliased_keys(as_object(schema.get("properties")))}
    if isinstance(required := schema.get("required"), list):
        made["required"] = [_parameter_alias(str(name)) for name in required]
    return made


def may_hold_alias(arguments: str) -> bool:
    """Of a call's whole JSON."""
    return _QUOTED_ALIAS.search(arguments) is not None


class ArgumentNames:
    """Puts the parameters' own names back into the JSON of one call's arguments, as it arrives."""

    def __init__(self, tools: Sequence[LLMTool], name: str) -> None:
        """`name` is the tool's own."""
        schema = next((tool.parameters for tool in tools if tool.name == name), {})
        self._own = {
            f'"{alias}"': json.dumps(own)
            for own in _property_names(schema)
            if (alias := _parameter_alias(own)) != own
        }
        self._held = ""

    def restored(self, fragment: str) -> str:
        """An end that may be the start of an alias waits for the next fragment. Whole JSON has none."""
        if not self._own:
            return fragment
        text, self._held = self._held + fragment, ""
        for alias, own in self._own.items():
            text = text.replace(alias, own)
        before, quote, rest = text.rpartition('"')
        if quote and any(alias.startswith(quote + rest) for alias in self._own):
            text, self._held = before, quote + rest
        return text


def _property_names(schema: Mapping[str, Any]) -> list[str]:
    """Also those of the branches and definitions, which rewriting may bring to the root."""
    names, left = list[str](), [schema]
    while left:
        node = left.pop()
        names += as_object(node.get("properties"))
        for key in ("allOf", "anyOf", "oneOf", "$defs", "definitions"):
            if parts := node.get(key):
                left += map(as_object, parts if isinstance(parts, list) else as_object(parts).values())
    return names


def _parameter_alias(name: str) -> str:
    return name if _PARAMETER.fullmatch(name) else _alias(name, 64)


def _alias(text: str, limit: int) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:10]
    return f"{_ILLEGAL.sub('_', text[: limit - 11])}_{digest}"
