"""Assembling a recorded call again, with today's code and in memory."""

import re
import shutil
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from attrs import evolve
from pydantic import BaseModel

from minimal_agent._engine.context.context import Context
from minimal_agent._engine.loop.loop import assemble
from minimal_agent._engine.loop.options import RunOptions
from minimal_agent._engine.loop.run import Run
from minimal_agent._engine.session.blobs import FOLDER, Blobs
from minimal_agent._engine.session.scope import NullScope
from minimal_agent._engine.tools.catalog import Catalog, fetches
from minimal_agent._model.llm import LLM
from minimal_agent._model.models import Switched
from minimal_agent._model.running import running
from minimal_agent._storage.log import Position
from minimal_agent._values.codec import digest, load
from minimal_agent._values.loops import off_loop
from minimal_agent._values.messages import Role
from minimal_agent._values.provider import Connection, LLMTool, ModelProfile, ModelRequest, ReasoningConfig
from minimal_agent._values.replies import StreamChunk
from minimal_agent.errors import MinimalAgentError
from minimal_agent_plugins._shared.audit.source import Source

if TYPE_CHECKING:
    from minimal_agent._agent.agent import Agent


class Tape(Protocol):
    """Answers in place of the world."""

    def source(self, key: str) -> str | None: ...

    def answer(self, request: ModelRequest) -> StreamChunk:
        """The whole reply to a side call."""


class Stage:
    """Stands for one handle on a session. Nothing is started, and the record is only read.

    `run` and `call` are records of the audit, and `given` is what the call's run has been given so far.
    """

    def __init__(self, agent: "Agent", source: Source, tape: Tape) -> None:
        self._agent, self._recorded = agent, source.log
        self._scope = _Scope(source)
        self._scope.tape = tape
        self._run: Run | None = None

    async def assemble(
        self, run: dict[str, Any], call: dict[str, Any], given: dict[str, Any], tools: list[dict[str, Any]]
    ) -> ModelRequest:
        """Calls must come in the order they were made. `tools` are the recorded schemas."""
        start = Position(*call["at"])
        if self._run is None:
            self._open(given, start)
        self._advance(start)
        if self._run is None or self._run.id != run["run_id"]:
            self._run = self._begin(run, given)
        fetched = (self._fetches and given.get("fetched_tools")) or ()
        self._catalog.recorded = {i: LLMTool(**t) for i, t in enumerate(tools) if t["name"] in fetched}
        token = running.set(self._run)
        try:
            return await assemble(self._run, bool(given.get("last_words")))
        finally:
            running.reset(token)
            await self._scope.tasks.aclose()
            self._take_back(start)

    def _open(self, given: dict[str, Any], start: Position) -> None:
        self._agent = agent = copy(self._agent)
        agent.spec = evolve(agent.spec, llm=_offline(agent.llm, given["model"]))
        # A handle opens on what came before its first input.
        line = start.messages
        while line and (before := self._recorded.lines[line - 1]) and before.role is Role.USER:
            line -= 1
        records = self._recorded.records[: start.records]
        before_input = next((i for i, each in enumerate(records) if each and each.at > line), len(records))
        self._advance(Position(line, before_input))
        self._context = agent.new_context(self._scope)
        wiring = self._scope.wire(agent)
        own = [each for each in wiring.offered("register_tools") if not fetches(each[1])]
        self._fetches = len(own) < len(wiring.offered("register_tools"))
        wiring.catalog = self._catalog = _Catalog(agent.spec, own, wiring.guards, wiring.services)

    def _begin(self, record: dict[str, Any], given: dict[str, Any]) -> Run:
        output = given.get("output")
        flags = {name: record["flags"][name] for name in ("stream", "reasoning", "effort")}
        run = Run(
            self._agent, self._context, RunOptions(**flags, output=_with_schema(output) if output else None)
        )
        run.id, run.wiring, run.started = record["run_id"], self._scope.wiring, True
        if switched := given.get("switched"):
            run.llm = _offline(run.llm, switched)
            run.wiring.models._made[self._scope.log.state(Switched).to or ""] = run.llm
        self._scope.run = run
        self._context._begin_run()
        return run

    def _advance(self, to: Position) -> None:
        log = self._scope.log
        for record in self._recorded.records[len(log.records) : to.records]:
            count = len(log.records)
            if record:
                self._add_lines(record.at)
                with suppress(LookupError, TypeError, ValueError):  # as when a session is opened
                    log.record(record.type, record.data)
            if len(log.records) == count:
                log.records.append(None)
        self._add_lines(to.messages)

    def _add_lines(self, end: int) -> None:
        log, context = self._scope.log, self._scope.context
        for index in range(len(log.lines), end):
            message = self._recorded.lines[index]
            if message and context and type(context).add is not Context.add:
                # An override may keep notes. Its result is dropped: the line has been through it once.
                before = log.position
                context._admit(message)
                self._take_back(before)
            log._keep(message)
            log.digests.append(self._recorded.digests[index])
            if message:
                log.live.append(message)

    def _take_back(self, to: Position) -> None:
        """What today's code journaled gives way to the record, which later positions count."""
        log = self._scope.log
        if log.position != to:
            del log.lines[to.messages :], log.records[to.records :]
            log._fold()


class _Scope(NullScope):
    """It sees what the session stored, and writes only to copies."""

    def __init__(self, source: Source) -> None:
        meta = load(source.reader.read("session.json")) or {}
        root = meta.get("workspace_root")
        super().__init__(session_id=meta.get("session_id"), workspace_root=Path(root) if root else None)
        self._source = source
        self.blobs = _Blobs(self, source)

    @cached_property
    def state_dir(self) -> Path:
        own, stored = super().state_dir, self._source.directory / "state"
        if stored.is_dir():
            shutil.copytree(stored, own, symlinks=True, dirs_exist_ok=True)
        return own


class _Blobs(Blobs):
    def __init__(self, scope: NullScope, source: Source) -> None:
        super().__init__(scope)
        self._reader = source.reader

    async def get(self, key: str) -> bytes | None:
        if (own := await super().get(key)) is not None or not re.fullmatch("[0-9a-f]{32}", key):
            return own
        data = await off_loop(self._reader.read, f"{FOLDER}/{key}")
        return data if digest(data).hex().startswith(key) else None


class _Catalog(Catalog):
    """Today's tools, with the recorded schemas of those that had to be fetched."""

    recorded: dict[int, LLMTool]
    """By their place in the request."""
    _own: Any = ()

    async def refresh(self) -> None:
        self.offered = self._own
        await super().refresh()
        self._own, offered = self.offered, list(self.offered)
        stand_ins = {tool.name for tool in self._advertiser.stand_ins} if self._advertiser else set()
        if stand_ins and stand_ins <= {tool.name for tool in self.recorded.values()}:
            offered = []
        for index, tool in self.recorded.items():
            offered.insert(index, tool)
        self.offered = offered


class _NoModel(Connection):
    def __init__(self, model: str, profile: dict[str, Any] | None) -> None:
        self.model = model
        if profile:
            self.profile = ModelProfile(
                prompt=profile["prompt"],
                tools=None if profile["tools"] is None else frozenset(profile["tools"]),
                hidden_tools=frozenset(profile.get("hidden_tools", ())),
            )

    def encoder(self) -> NoReturn:
        raise MinimalAgentError("A replay has no model.")

    def send(self, body: bytes, request: ModelRequest) -> NoReturn:
        raise MinimalAgentError("A replay has no model.")


def _offline(llm: LLM, model: dict[str, Any]) -> LLM:
    llm, reasoning = copy(llm), model["reasoning"]
    llm.backend, llm.reasoning_config = model["backend"], reasoning and ReasoningConfig(**reasoning)
    llm._runtime, llm._connection, llm.fallbacks = None, _NoModel(model["name"], model["profile"]), []
    return llm


def _with_schema(output: dict[str, Any]) -> type[BaseModel]:
    """Stands in for the run's output class, of which only the schema was recorded."""
    return type(output["name"], (BaseModel,), {"model_json_schema": staticmethod(lambda: output["schema"])})
