"""A server's request for input, put to the person as questions."""

import json
from typing import Any

import mcp_types as types

from minimal_agent.session import Question, Questions

from .tools import schema_error

MAX_FIELDS = 30
ATTEMPTS = 3


class _Declined(Exception):
    pass


async def elicit(questions: Questions, server: str, context: object, request: Any) -> types.ElicitResult:
    intro = f"The MCP server {server} asks: {request.message[:2000]}"
    try:
        if isinstance(request, types.ElicitRequestURLParams):
            await _confirm(questions, f"{intro}\nIt wants you to open {request.url}\nWill you?")
            return types.ElicitResult(action="accept")
        fields, required = (request.requested_schema.get(key) or {} for key in ("properties", "required"))
        if len(fields) > MAX_FIELDS:
            raise _Declined
        if len(fields) != 1:
            await _confirm(questions, f"{intro}\n{'Answer it' if fields else 'Agree'}?")
            intro = f"For the MCP server {server}:"
        answers = {
            name: await _field(questions, intro, name, fields[name], name in required) for name in fields
        }
    except _Declined:
        return types.ElicitResult(action="decline")
    return types.ElicitResult(action="accept", content={k: v for k, v in answers.items() if v is not None})


async def _confirm(questions: Questions, text: str) -> None:
    if (await questions.ask(Question(text, ("yes", "no")))).text != "yes":
        raise _Declined


async def _field(questions: Questions, intro: str, name: str, schema: dict[str, Any], required: bool) -> Any:
    kind, options = schema.get("type"), _options(schema.get("items") or schema)
    text = f"{intro}\n{schema.get('title') or name}"
    text += f": {schema['description']}" if schema.get("description") else ""
    text += f" (any of {', '.join(options)}, with commas between)" if kind == "array" else ""
    default = schema.get("default")
    if default is not None and schema_error(default, schema):
        default = None
    may_skip = default is not None or not required
    if default is not None:
        text += f' (or "skip", for {_label(default, options)})'
    elif may_skip:
        text += ' (or "skip")'
    choices = [*options, *(["skip"] if may_skip else [])] if options and kind != "array" else []
    why: str | None = None
    for _ in range(ATTEMPTS):
        question = Question(f"{text}\nThat did not fit. {why}" if why else text, choices)
        if (answer := (await questions.ask(question)).text) is None:
            raise _Declined
        if may_skip and answer not in options and answer.strip().lower() in ("", "skip"):
            return default
        value = options.get(answer, answer)
        if kind == "array":
            value = [options.get(each, each) for each in map(str.strip, answer.split(",")) if each]
        elif kind in ("number", "integer"):
            value = _number(answer)
        if not (why := schema_error(value, schema)):
            return value
    raise _Declined


def _label(value: object, options: dict[str, Any]) -> str:
    if isinstance(value, list):
        return ", ".join(_label(each, options) for each in value) or "none"
    return next(
        (label for label, each in options.items() if each == value), json.dumps(value, ensure_ascii=False)
    )


def _number(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _options(schema: dict[str, Any]) -> dict[str, Any]:
    """Each choice's value, by its label."""
    if schema.get("type") == "boolean":
        return {"yes": True, "no": False}
    if titled := schema.get("oneOf") or schema.get("anyOf"):
        return {str(each.get("title", each["const"])): each["const"] for each in titled if "const" in each}
    values = schema.get("enum", ())
    return dict(zip(map(str, schema.get("enumNames") or values), values, strict=False))
