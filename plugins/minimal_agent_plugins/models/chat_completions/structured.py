"""Asking for JSON of a schema where the server does not take the schema, or does not show it to the model."""

import json
from typing import Any

from minimal_agent.llm import Message, ModelRequest, Role
from minimal_agent_plugins.models.vendors import Dialect

from .wire import as_object


def wanted_schema(request: ModelRequest) -> dict[str, Any]:
    """The schema of the request's `response_format`, or an empty one."""
    shape = as_object(request.options.get("response_format"))
    return as_object(as_object(shape.get("json_schema")).get("schema"))


def told_schema(request: ModelRequest) -> list[Message]:
    """The messages, with the wanted schema in the system message. An agent may have put it there."""
    messages, schema = request.messages, json.dumps(wanted_schema(request))
    note = f"Answer with JSON alone, fitting this schema:\n{schema}"
    if messages and messages[0].role is Role.SYSTEM:
        if schema in messages[0].text:
            return messages
        note, messages = f"{messages[0].text}\n\n{note}", messages[1:]
    return [Message(role=Role.SYSTEM, content=note), *messages]


def in_own_mode(request: ModelRequest, dialect: Dialect) -> ModelRequest:
    """A chat-completions request that asks for its schema as this server takes it."""
    if (dialect.takes_schema and not dialect.hides_schema) or not wanted_schema(request):
        return request
    options = dict(request.options)
    if dialect.structured == "json_object":
        options["response_format"] = {"type": "json_object"}
    return request.replace(messages=told_schema(request), options=options)
