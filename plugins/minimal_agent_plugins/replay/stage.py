"""Assembling a recorded call again, with today's code and in memory."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from minimal_agent import Agent
from minimal_agent.agent import RunOptions
from minimal_agent.audit import OfflineSession, Source
from minimal_agent.llm import LLMTool, ModelRequest, OutputRequest
from minimal_agent.session import Position
from minimal_agent_plugins._shared.history import start_of_input

from .stand_ins import ReplayCatalog, StateCopy, StoredBlobs, offline_llm
from .tape import RecordedTape


class Stage:
    """Stands for one handle on a session. Nothing is started, and the record is only read.

    `run` and `call` are records of the audit, and `given` is what the call's run has been given so far.
    """

    def __init__(
        self, agent: Agent, source: Source, tape: RecordedTape, model: dict[str, Any], closed: "Stage | None"
    ) -> None:
        """`model` is the one that the handle's first call was given. A `closed` stage gives up its log."""
        meta = source.meta
        root = meta.get("workspace_root")
        self._recorded = source.log
        self._llm = offline_llm(agent.llm, model)
        self._tools: dict[int, LLMTool] = {}
        self._tools_of: tuple[object, object] = None, None
        self._session = OfflineSession(
            agent,
            self._llm,
            tape,
            session_id=meta.get("session_id"),
            workspace_root=Path(root) if root else None,
            blobs=partial(StoredBlobs, source),
            catalog=partial(ReplayCatalog, self._tools),
            state_dir=StateCopy(source).make,
        )
        self._log = self._session.log
        self._run_id: str | None = None
        self._closed = closed
        self._at = self._log.position
        """How much of the record the log has. Today's code may have added to it since."""

    async def assemble(
        self, run: dict[str, Any], call: dict[str, Any], given: dict[str, Any], tools: list[dict[str, Any]]
    ) -> ModelRequest:
        """Calls must come in the order they were made. `tools` are the recorded schemas."""
        start = Position(*call["at"])
        if self._run_id is None:
            self._open(self._before_input(start))
        self._advance(start)
        if self._run_id != run["run_id"]:
            self._begin(run, given)
        self._session.follow_handoffs(partial(offline_llm, model=given["model"]))
        fetched = given.get("fetched_tools") or ()
        if tools is not self._tools_of[0] or fetched != self._tools_of[1]:
            self._tools_of = tools, fetched
            self._tools.clear()
            self._tools.update(
                {i: LLMTool(**tool) for i, tool in enumerate(tools) if tool["name"] in fetched}
            )
        output = OutputRequest(**given["output"]) if given.get("output") else None
        return await self._session.assemble(bool(given.get("last_words")), output)

    def _open(self, at: Position) -> None:
        closed, self._closed = self._closed, None
        if closed and closed._at.messages <= at.messages and closed._at.records <= at.records:
            closed._advance(at)
            self._log.take_over(closed._log.hand_over())
            self._at = at
        self._advance(at)
        self._session.open()

    def _before_input(self, first_call: Position) -> Position:
        """Where a handle opens: on what came before its first input."""
        line = start_of_input(self._recorded.lines, first_call.messages)
        count = first_call.records
        for index in reversed(range(min(count, len(self._recorded.records)))):
            if record := self._recorded.records[index]:
                if record.at <= line:
                    break
                count = index
        return Position(line, count)

    def _begin(self, run: dict[str, Any], given: dict[str, Any]) -> None:
        switched = given.get("switched")
        flags = {name: run["flags"][name] for name in ("stream", "reasoning", "effort")}
        options = RunOptions(**flags, options=given.get("run_options"))
        self._run_id = run["run_id"]
        self._session.begin_run(
            run["run_id"], options, offline_llm(self._llm, switched) if switched else None
        )

    def _advance(self, to: Position) -> None:
        log = self._log
        # Taking back folds the whole log again, so what today's code journaled stays if the record agrees.
        own = log.records[self._at.records :]
        recorded = self._recorded.records[self._at.records : min(len(log.records), to.records)]
        if own != recorded or len(log.lines) != self._at.messages:
            self._take_back(self._at)
        for record in self._recorded.records[len(log.records) : to.records]:
            count = len(log.records)
            if record:
                self._add_lines(record.at)
                with suppress(LookupError, TypeError, ValueError):  # as when a session is opened
                    log.record(record.type, record.data)
            if len(log.records) == count:
                log.records.append(None)
        self._add_lines(to.messages)
        self._at = log.position

    def _add_lines(self, end: int) -> None:
        for index in range(len(self._log.lines), end):
            message = self._recorded.lines[index]
            if message:
                before = self._log.position
                self._session.show(message)
                self._take_back(before)
            self._log.restore(message, self._recorded.digests[index])

    def _take_back(self, to: Position) -> None:
        """What today's code journaled gives way to the record, which later positions count."""
        if self._log.position != to:
            self._log.forget_after(to)
