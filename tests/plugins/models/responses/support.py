"""A server for the formats with typed events, and a check of requests against an SDK's types."""

import json
from collections.abc import Iterator
from functools import cache

from pydantic import ConfigDict, TypeAdapter

from minimal_agent.llm import LLMTool, Message, StreamAccumulator
from minimal_agent.testing import ModelServer, Raw

HELLO = [Message(role="user", content="hi")]
TOOLS = [LLMTool(name="cal.list", parameters={"type": "object", "properties": {"day": {"type": "string"}}})]
PNG = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0K"}}
PDF = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0x"}}
AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}


@cache
def _adapter(kind):
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))


def conforms(kind, body):
    """Unknown keys fail too. Pydantic checks an `Iterable` only as it is read."""

    def read(value):
        if isinstance(value, dict | list | Iterator):
            for each in value.values() if isinstance(value, dict) else value:
                read(each)

    read(_adapter(kind).validate_python([body]))


class TypedServer(ModelServer):
    """Answers with `reply`, as one document or as `events(reply)`, unless a `Raw` is queued."""

    def __init__(self, check, events, reply):
        super().__init__()
        self.check, self.events, self.reply, self.queued = check, events, reply, []

    def respond(self, body, headers):
        self.bodies.append(body)
        self.headers.append(headers)
        request = json.loads(body)
        if self.queued:
            return self.queued.pop(0)
        reply = self.reply(request) if callable(self.reply) else self.reply
        return stream(self.events(reply)) if request.get("stream") else Raw(json.dumps(reply).encode())

    def assert_done(self):
        for request in self.requests:
            self.check(request)


def stream(events):
    data = "".join(
        f"event: {e['type']}\ndata: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events
    ).encode()
    return Raw(
        [data[at : at + 97] for at in range(0, len(data), 97)], headers={"content-type": "text/event-stream"}
    )


def fragments(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


async def streamed(llm, messages=HELLO, **options):
    reply = StreamAccumulator()
    async for chunk in llm.stream(messages, **options):
        reply.add(chunk)
    return reply.response()


def continued(reply, **changes):
    said = Message(
        role="assistant",
        content=reply.text,
        reasoning=reply.reasoning,
        tool_calls=reply.tool_calls,
        opaque=reply.opaque,
    )
    said = Message.model_validate_json(said.model_copy(update=changes).model_dump_json())
    return [
        *HELLO,
        said,
        *(Message(role="tool", tool_call_id=c.id, content="done") for c in reply.tool_calls),
    ]
