"""The connection that an eval puts in front of each model. It reaches the real one only for a new request."""

import json
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, NoReturn

from minimal_agent import LLM, ConfigError
from minimal_agent.llm import (
    Connection,
    Encoder,
    GenerateResponse,
    ModelProfile,
    ModelRequest,
    ProviderTool,
    SchemaSupport,
    StreamAccumulator,
    StreamChunk,
    Usage,
)
from minimal_agent_plugins.budget.api import Prices

from .recordings import Description, Profile, read, slug, write
from .sameness import Fingerprint, digest
from .servers import server_of

if TYPE_CHECKING:
    from .reuse import Reuse


class RecordedModel(Connection):
    def __init__(self, reuse: "Reuse", llm: LLM, connect: Callable[[], Connection]) -> None:
        self.reuse, self.llm, self._connect = reuse, llm, connect
        at = llm.endpoint
        self.model = at.model
        name = reuse.sameness.portable(at.model)
        kind = digest(json.dumps([at.backend, name, at.api, at.base_model, at.max_output_tokens]))
        self._server = server_of(at)
        self._path = reuse.recordings.description_of(f"{slug(name)}-{kind}", at)
        self._id = self._path.stem.removeprefix(f"{slug(name)}-")
        self._known: Description | None = None
        self._real: Connection | None = None

    async def prepare(self) -> None:
        if self._known:
            return
        recordings = self.reuse.recordings
        recordings.used.add(self._path)
        if recordings.mode != "fresh" and (known := read(self._path, Description)):
            self._adopt(known)
        else:
            await self._reach(f"nothing is recorded of {self.model} on {self.llm.backend}")

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        key = digest(json.dumps(schema, sort_keys=True))
        if self._known and key in self._known.schemas:
            return self._known.schemas[key]
        self.reuse.need_model("this type of output is not recorded")
        support = self._connect().schema_support(schema)
        if self._known:
            self._save(self._known.model_copy(update={"schemas": {key: support}}))
        return support

    def provider_tool(self, tool: ProviderTool) -> ProviderTool:
        return self._connect().provider_tool(tool)

    async def route(self, request: ModelRequest) -> Connection:
        asked = self.reuse.sameness.fingerprint(f"{self._id} {self._known and self._known.model}", request)
        if reply := self.reuse.find(asked):
            return _Reused(self.model, reply)
        self.reuse.need_recording(asked)
        return _Recorder(self, await self._reach("this request is new or has changed"), asked, request)

    def encoder(self) -> Encoder:
        return self._connect().encoder()

    def send(self, body: bytes, request: ModelRequest) -> NoReturn:
        raise ConfigError("In an eval, call a model through its LLM, and not through its connection.")

    @property
    def raw(self) -> Any:
        self.reuse.need_model("calls through the vendor's own client are never recorded")
        return self._connect().raw

    async def _reach(self, why: str) -> Connection:
        if self._real:
            return self._real
        self.reuse.need_model(why)
        real, before = self._connect(), self._known
        await real.prepare()
        profile = None
        if real.profile:
            profile = Profile(
                prompt=real.profile.prompt,
                tools=None if real.profile.tools is None else sorted(real.profile.tools),
                hidden_tools=sorted(real.profile.hidden_tools),
            )
        name = self.reuse.sameness.portable(real.model)
        self._save(
            Description(model=name, context_window=real.context_window, vendor=real.vendor, profile=profile)
        )
        if before and (before.model, before.profile) != (name, profile):
            raise ConfigError(f"{real.model} is not the model that was recorded. Run the eval again.")
        self._real = real
        return real

    def _save(self, known: Description) -> None:
        with self.reuse.recordings.lock:
            stored = read(self._path, Description)
            known.server = stored.server if stored else self._server
            known.schemas = dict(sorted(((stored.schemas if stored else {}) | known.schemas).items()))
            if known != stored:
                write(self._path, known)
        self._adopt(known)

    def _adopt(self, known: Description) -> None:
        self._known, self.model = known, self.reuse.sameness.local(known.model)
        self.context_window, self.vendor = known.context_window, known.vendor
        self.profile = None
        if known.profile:
            self.profile = ModelProfile(
                prompt=known.profile.prompt,
                tools=None if known.profile.tools is None else frozenset(known.profile.tools),
                hidden_tools=frozenset(known.profile.hidden_tools),
            )


class _Reused(Connection):
    """Gives one recorded reply. The session's audit has the request, as lines of JSON."""

    calls_a_model = False

    def __init__(self, model: str, reply: GenerateResponse) -> None:
        self.model, self._reply = model, reply

    def encoder(self) -> Encoder:
        return self

    def encode(self, request: ModelRequest) -> list[bytes]:
        head = {"reused": True, "tools": [tool.model_dump() for tool in request.tools]}
        lines = [head, *(each.model_dump(exclude_none=True) for each in request.messages)]
        return [f"{json.dumps(line, ensure_ascii=False)}\n".encode(errors="replace") for line in lines]

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        # The tokens stay, as compaction goes by them.
        usage = (self._reply.usage or Usage()).model_copy(update={"cost_usd": 0.0})
        yield self._reply.as_chunk().model_copy(update={"usage": usage})


class _Recorder(Connection):
    """Makes one attempt at the real model, and records its reply if that is whole."""

    def __init__(
        self, owner: RecordedModel, real: Connection, asked: Fingerprint, request: ModelRequest
    ) -> None:
        self.model, self.encodes_in_send = real.model, real.encodes_in_send
        self._owner, self._real, self._asked = owner, real, asked
        self._limit = request.options.get("max_tokens")

    def encoder(self) -> Encoder:
        return self._real.encoder()

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        reuse, llm = self._owner.reuse, self._owner.llm
        reuse.made += 1
        collected, started = StreamAccumulator(), time.monotonic()
        async with aclosing(self._real.send(body, request)) as chunks:
            async for chunk in chunks:
                collected.add(chunk)
                yield chunk
        reply, seconds = collected.response(), time.monotonic() - started
        cut_by_the_cap = reply.finish_reason == "length" and request.options.get("max_tokens") != self._limit
        if cut_by_the_cap or reply.finish_reason == "error":
            return
        usage = reply.usage
        if usage and usage.cost_usd is None:
            cost = (await Prices().of(llm)).cost(usage)
            reply = reply.model_copy(update={"usage": usage.model_copy(update={"cost_usd": cost})})
        kept = reuse.keep(self._asked, request, reply, llm, seconds)
        if kept is not reply:
            yield StreamChunk(void=True)
            yield kept.as_chunk().model_copy(update={"usage": usage})
