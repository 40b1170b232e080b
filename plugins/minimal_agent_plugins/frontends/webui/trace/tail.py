"""Reading one scope's record as it grows, each line once."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from minimal_agent import Role
from minimal_agent.audit import Source


class Tail:
    """The new events, and what the other streams say of the things that events name."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.calls: dict[str, dict[str, Any]] = {}
        """The model and the purpose of each call."""
        self.prompts: dict[str, str] = {}
        """By run."""
        self.inner_calls: dict[str, Mapping[str, Any]] = {}
        """The `parent` and the `arguments` of each call that a tool made."""
        self._offsets: dict[str, int] = {}
        self._records_seen = 0

    def read(self) -> list[dict[str, Any]]:
        events = self._new("events.jsonl")
        if events:
            for call in self._new("calls.jsonl"):
                self.calls[str(call.get("call_id"))] = {key: call.get(key) for key in ("model", "purpose")}
            self._read_journal()
        return events

    def live_runs(self) -> set[object]:
        return {record.data.get("id") for _, record in self.source.log.live_of("run")}

    def arguments(self, reply: object) -> dict[str, Mapping[str, Any]]:
        """Of the tool calls in the reply on this line, by their ids."""
        lines = self.source.log.lines
        message = lines[reply] if isinstance(reply, int) and reply < len(lines) else None
        return {call.id: call.arguments for call in message.tool_calls or ()} if message else {}

    def _new(self, stream: str) -> list[dict[str, Any]]:
        start = self._offsets.get(stream, 0)
        data = self.source.reader.read(self.source.prefix + stream, start)
        *lines, unfinished = data.split(b"\n")
        self._offsets[stream] = start + len(data) - len(unfinished)
        records = []
        for line in lines:
            with suppress(ValueError):  # a damaged line costs the trace only its own row
                records.append(json.loads(line))
        return [record for record in records if isinstance(record, dict)]

    def _read_journal(self) -> None:
        log = self.source.log
        log.catch_up(self.source.reader, thorough=True)
        for record in filter(None, log.records[self._records_seen :]):
            match record.type, record.data:
                case "run", {"id": str(run_id), "status": "running"} if 0 < record.at <= len(log.lines):
                    if (last := log.lines[record.at - 1]) and last.role is Role.USER:
                        self.prompts[run_id] = last.text
                case "outcome", {"id": str(call_id), "inner": {"parent": str()} as facts}:
                    self.inner_calls[call_id] = facts
        self._records_seen = len(log.records)
