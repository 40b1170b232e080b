"""A scripted model that needs no socket."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any, Self

from .._model.llm import LLM
from .._values.codec import dump
from .._values.messages import Message
from .._values.prefix import shared_prefix
from .._values.provider import Connection, Endpoint, ModelRequest, Provider
from .._values.provider_tools import ProviderTool
from .._values.replies import StreamChunk, ToolCallDelta, Usage
from .script import Answer, Raw, Script, Step


class ScriptedModel(Script, Provider):
    """Plays a script in this process. A step that is a function gets the `ModelRequest`.

    Leaving the `with` block fails if the script was not used up.
    """

    backends = ("scripted",)

    def __init__(self, steps: Iterable[Step] | Callable[[Any], Answer] = ()) -> None:
        super().__init__(steps)
        self.requests: list[ModelRequest] = []

    def llm(self, model: str = "scripted", **options: Any) -> LLM:
        """An `LLM` that plays this script. The `options` are those of `LLM`."""
        return LLM(model, **{"backend": "scripted", **options}, provider=self)

    def connect(self, endpoint: Endpoint) -> Connection:
        return _Connection(self, endpoint.model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.assert_done()


class _Connection(Connection):
    def __init__(self, script: ScriptedModel, model: str) -> None:
        self.model = model
        self._script = script

    def provider_tool(self, tool: ProviderTool) -> ProviderTool:
        return tool

    def encoder(self) -> "_Encoder":
        return _Encoder()

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        await asyncio.sleep(0)
        self._script.requests.append(request)
        try:
            reply = self._script.answer(request)
            if isinstance(reply, Raw):
                raise AssertionError("only ModelServer can play a Raw step")
        except AssertionError as error:
            self._script.problems.append(str(error))  # a tool or a sub-agent may swallow it
            raise
        if reply.reasoning:
            yield StreamChunk(reasoning=reply.reasoning)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            yield StreamChunk(text=word)
        calls = [
            ToolCallDelta(index=i, id=c.id, name=c.name, arguments=c.arguments_json)
            for i, c in enumerate(reply.calls)
        ]
        usage = None
        if reply.usage:
            sent, got = reply.usage
            cost = None if sent or got else 0.0  # else the gateway takes it for a reply that was not counted
            usage = Usage(prompt_tokens=sent, completion_tokens=got, total_tokens=sent + got, cost_usd=cost)
        yield StreamChunk(tool_calls=calls or None, finish_reason=reply.finish, usage=usage)


class _Encoder:
    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._pieces: list[bytes] = []

    def encode(self, request: ModelRequest) -> list[bytes]:
        kept = shared_prefix(self._messages, request.messages)
        self._messages = request.messages.copy()
        self._pieces[kept:] = [
            dump(each.model_dump(exclude_none=True)) + b"\n" for each in request.messages[kept:]
        ]
        tools = dump([tool.model_dump() for tool in request.tools]) + b"\n"
        return [tools, *self._pieces, dump({**request.options, **request.extra})]
