"""Driving a connection directly, with no retries or repair above it."""

import json

from minimal_agent.llm import Endpoint, Message, ModelRequest, StreamAccumulator
from minimal_agent.testing import Raw
from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsConnection


def connect(url=None, backend="localhost", **settings):
    return ChatCompletionsConnection(Endpoint(backend=backend, model="m", base_url=url, **settings))


def send(connection, text="hi", **fields):
    request = ModelRequest(messages=[Message(role="user", content=text)], **fields)
    return connection.send(b"".join(connection.encoder().encode(request)), request)


async def ask(connection, text="hi", **fields):
    reply = StreamAccumulator()
    async for chunk in send(connection, text, **fields):
        reply.add(chunk)
    return reply.response()


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def whole(message=None, **fields):
    choice = {"message": message or {"content": "ok"}, "finish_reason": "stop"}
    return Raw(json.dumps({"choices": [choice], **fields}).encode())


def failure(status, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Raw(data, status=status, headers={name.replace("_", "-"): v for name, v in headers.items()})
