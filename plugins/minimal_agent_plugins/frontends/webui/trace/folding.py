"""Turning the events of a session or a sub-agent into rows."""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from minimal_agent.audit import Source

from .rows import Kind, Row, Rows
from .tail import Tail

_SIDE_CALL = "Side call"
_ARGUMENT_CHARS = 60
_LAST_READS = 3
"""A sub-agent's last lines may be stored just after its parent's line that says it ended."""

Payload = Mapping[str, Any]


class ScopeTrace:
    """A sub-agent's runs have no rows: their calls are directly below its own."""

    def __init__(self, source: Source, rows: Rows, agent: Row | None = None) -> None:
        self._tail, self._rows, self._agent = Tail(source), rows, agent
        self._agent_id = agent.target["agentId"] if agent else None
        self._runs: dict[str | None, Row] = {}
        self._calls: dict[str | None, Row] = {}
        self._tools: dict[str | None, Row] = {}
        """The latest with each id, since a provider may use one again."""
        self._agents: dict[str, tuple[Row, ScopeTrace]] = {}
        self._open: dict[str, Row] = {}
        self._turns: Counter[str | None] = Counter()
        self._failures: Counter[str] = Counter()
        self._arguments: dict[str, Payload] = {}
        self._side_calls: list[Row] = []
        """Those since anything else happened."""
        self._tries: list[tuple[str, str]] = []
        """The id and the task of each that does not yet name the call that it repeats."""
        self._made = self._now = 0
        self._run_id: str | None = None
        self._call_id: str | None = None
        self._reads_left = _LAST_READS

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def catch_up(self) -> None:
        events = self._tail.read()
        for event in events:
            self._apply(event)
        if any(event.get("type") == "session.rewound" for event in events):
            self._label_rewound()
        for row, child in self._agents.values():
            child._reads_left = _LAST_READS if row.end is None else max(0, child._reads_left - 1)
            if child._reads_left:
                child.catch_up()
        self._name_tried_calls()

    def interrupt(self) -> None:
        """End what is open, as of the last that was heard of it."""
        for row in list(self._open.values()):
            self._end(row, "interrupted")
        for row, child in self._agents.values():
            if child.is_open:
                child.interrupt()
                self._rows.change(row, end=max(row.end or 0, child._now))

    def _apply(self, event: Payload) -> None:
        kind, payload = event.get("type"), event.get("payload") or {}
        if kind == "run.start":
            self._interrupt_run()
        if kind == "session.loaded" or not (ts := event.get("ts")):
            return
        self._now = round(datetime.fromisoformat(ts).timestamp() * 1000)
        self._run_id, self._call_id = event.get("run_id"), event.get("call_id")
        run, call = self._runs.get(self._run_id), self._calls.get(self._call_id)
        match kind, payload:
            case "run.start", _ if not self._agent:
                about = self._tail.prompts.get(str(self._run_id), "")
                self._runs[self._run_id] = self._start("run", f"Run {len(self._runs) + 1}", None, about)
            case "run.end", {"status": str(status)}:
                self._interrupt_run()
                if run:
                    self._end(run, status, payload.get("reason"))
            case "call.request", _:
                self._start_call(run or self._agent)
            case "call.response", _ if call:
                self._rows.bill(call, payload.get("usage") or {})
                self._arguments |= self._tail.arguments(payload.get("reply"))
                self._end(call, "ok")
            case "call.failed", _ if call:
                self._fail(call, payload)
            case "tool.start", {"tool_call_id": str(tool_id), "name": str(name)}:
                self._start_tool(tool_id, name, call or run or self._agent)
            case "tool.end", {"tool_call_id": str(tool_id), "status": str(status)} if tool_id in self._tools:
                self._end(self._tools[tool_id], status)
            case "agent.spawn", {"agent_id": str(agent_id)}:
                parent = self._tools.get(payload.get("tool_call_id")) or run or self._agent
                if payload.get("spawned_by") == "try_again":
                    self._start_agent(agent_id, "Tried again", "", None)
                    self._tries.append((agent_id, str(payload.get("task"))))
                else:
                    self._start_agent(agent_id, "Sub-agent", str(payload.get("task")), parent)
            case "agent.end", {"agent_id": str(agent_id), "status": str(status)} if agent_id in self._agents:
                self._end(self._agents[agent_id][0], status)
            case "question.asked" | "question.answered", _ if (
                asking := run or self._agent
            ) and not asking.end:
                self._rows.change(asking, status="waiting" if kind == "question.asked" else "running")
            case "context.compacted", _:
                for row in self._side_calls:
                    self._rows.change(row, name="Compaction")

    def _start(self, kind: Kind, name: str, parent: Row | None, about: str, **ids: str | None) -> Row:
        self._made += 1
        row = Row(
            key=f"{self._agent_id or ''}/{self._made}",
            kind=kind,
            name=name,
            parent=parent,
            start=self._now,
            about=about,
            target={"agentId": self._agent_id, "runId": self._run_id, **ids},
        )
        self._open[row.key] = row
        if name != _SIDE_CALL:
            self._side_calls.clear()
        return self._rows.change(row)

    def _end(self, row: Row, status: str, error: str | None = None) -> None:
        self._open.pop(row.key, None)
        self._rows.change(row, end=self._now, status=status, error=error)

    def _interrupt_run(self) -> None:
        """End what a run left open. A sub-agent may outlast it."""
        for row in list(self._open.values()):
            if row.kind != "agent":
                self._end(row, "interrupted")

    def _start_call(self, parent: Row | None) -> None:
        record = self._tail.calls.get(str(self._call_id), {})
        if record.get("purpose"):
            name = _SIDE_CALL
            # The record does not say which tool made it, so it is placed only if one alone can have.
            tools = [row for row in self._open.values() if row.kind == "tool"]
            parent = tools[0] if len(tools) == 1 else parent
        else:
            # An attempt that sends other bytes is a call of its own, so the one before gets no end.
            for before in [row for row in self._open.values() if row.error and row.name != _SIDE_CALL]:
                self._end(before, "failed", before.error)
            counted_in = None if self._agent else self._run_id
            self._turns[counted_in] += 1
            name = f"Call {self._turns[counted_in]}"
        row = self._start("call", name, parent, record.get("model") or "", callId=self._call_id)
        self._calls[self._call_id] = self._rows.calls[self._call_id] = row
        self._rows.count(row, calls=1)
        if name == _SIDE_CALL:
            self._side_calls.append(row)

    def _fail(self, call: Row, payload: Payload) -> None:
        if usage := payload.get("usage"):
            self._rows.bill(call, usage)
        error = str(payload.get("error"))
        if payload.get("retry_in") is not None and not payload.get("fallback"):
            self._failures[call.key] += 1
            times = self._failures[call.key]
            self._rows.change(call, labels=["1 retry" if times == 1 else f"{times} retries"], error=error)
        else:
            self._end(call, "cancelled" if error == "cancelled" else "failed", error)
            if payload.get("fallback"):
                call.labels.append("Fell back")

    def _start_tool(self, tool_id: str, name: str, parent: Row | None) -> None:
        inner = self._tail.inner_calls.get(tool_id)
        arguments = inner.get("arguments") if inner else self._arguments.get(tool_id)
        if inner:
            parent = self._tools.get(inner["parent"], parent)
        row = self._start(
            "tool", name, parent, _gist(arguments or {}), callId=self._call_id, toolCallId=tool_id
        )
        row.inner = bool(inner)
        self._tools[tool_id] = row
        self._rows.count(row, tools=1)

    def _start_agent(self, agent_id: str, name: str, task: str, parent: Row | None) -> None:
        if agent_id in self._agents:  # it goes on, as after a restart
            row, child = self._agents[agent_id]
            self._open[row.key] = self._rows.change(row, end=None, status="running")
            child._reads_left = _LAST_READS
            return
        row = self._start("agent", name, parent, task, agentId=agent_id, runId=None)
        own = self._tail.source
        source = Source(own.reader, own.directory / "agents" / agent_id, f"{own.prefix}agents/{agent_id}/")
        self._agents[agent_id] = row, ScopeTrace(source, self._rows, row)

    def _name_tried_calls(self) -> None:
        """A try's task has the call's id. That may be a sub-agent's, so those are read first."""
        for agent_id, task in self._tries:
            call = next(filter(None, map(self._rows.calls.get, task.split())), None)
            if call and call.parent:
                self._rows.change(self._agents[agent_id][0], about=f"{call.name} of {call.parent.name}")
        self._tries.clear()

    def _label_rewound(self) -> None:
        live = self._tail.live_runs()
        for run_id, row in self._runs.items():
            if row.labels != (labels := [] if run_id in live else ["Rewound"]):
                self._rows.change(row, labels=labels)


def _gist(arguments: Payload) -> str:
    """A lone text needs no name. Of several values, each is cut short so that the next shows too."""
    parts = []
    for name, value in arguments.items():
        if isinstance(value, str) and len(arguments) == 1:
            return value
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parts.append(f"{name}: {text[:_ARGUMENT_CHARS]}{'…' * (len(text) > _ARGUMENT_CHARS)}")
    return ", ".join(parts)
