"""A session as a timeline: the transcript, with each call's figures beside its reply."""

import json
from collections import defaultdict
from textwrap import indent
from typing import Any

from attrs import asdict

from minimal_agent import MadeUp, Message, Role, ToolCallChanged
from minimal_agent.audit import CallView, RunView, Source, SpawnedAgent, read_events, session_runs
from minimal_agent.cli import echo, one_line
from minimal_agent.session import SessionMeta
from minimal_agent_plugins._shared.attached import attached_files, typed_text
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.history import start_of_input
from minimal_agent_plugins._shared.usage_text import describe_usage


class Timeline:
    def __init__(self, full: bool, margin: str = "") -> None:
        self._full = full
        self._margin = margin

    def session(self, meta: SessionMeta, source: Source) -> None:
        spent = f", {describe_usage(meta.usage)}" if meta.usage else ""
        echo(f"Session {meta.session_id}: {meta.model} ({meta.backend}){spent}")
        self.agent(source)

    def agent(self, source: Source) -> None:
        log, events = source.log, read_events(source)
        starts = _positions(events, "run.start", "run_id")
        asked = _positions(events, "call.request", "call_id")
        made_up = _payloads(events, MadeUp.type)
        changed = defaultdict[str | None, list[dict[str, Any]]](list)
        for sent in _payloads(events, ToolCallChanged.type):
            changed[sent["tool_call_id"]].append(sent)
        made_up_replies = {each.get("reply") for each in made_up}
        made_up_results = {each.get("tool_call_id") for each in made_up}
        children = {child.directory.name: child for child in source.children()}
        # Each entry stands before the transcript line with its number.
        entries: list[tuple[int, Any]] = []
        calls: list[CallView] = []
        for number, run in enumerate(session_runs(source), 1):
            start = start_of_input(log.lines, starts.get(run.run_id, len(log.lines)))
            entries.append((max(start, entries[-1][0] if entries else 0), (number, run)))
            entries += [(asked.get(call.call_id, entries[-1][0]), call) for call in run.calls]
            calls += run.calls
        tools = {each.tool_call_id: each for call in calls for each in call.tool_executions}
        agents = defaultdict[str | None, list[SpawnedAgent]](list)
        for agent in (each for call in calls for each in call.spawned_agents):
            agents[agent.tool_call_id].append(agent)
        live = {log.index_of[id(message)] for message in log.live}
        entries += [(index, (index, message)) for index, message in enumerate(log.lines)]
        for _, entry in sorted(entries, key=lambda each: each[0]):
            match entry:
                case CallView():
                    self._call(entry)
                case (number, RunView() as run):
                    self._run(number, run)
                case (index, None):
                    self._say(f"  (line {index + 1} of the transcript is damaged)", fg="red")
                case (index, Message(role=Role.TOOL) as result):
                    for sent in changed[result.tool_call_id]:
                        self._tool_call(f"changed by middleware to: {sent['name']}", sent["arguments"])
                    for agent in agents[result.tool_call_id]:
                        self._say(f"    sub-agent {agent.agent_id}: {agent.status}", dim=True)
                        if agent.agent_id in children:
                            Timeline(self._full, f"{self._margin}    | ").agent(children[agent.agent_id])
                    ran = tools.get(result.tool_call_id or "")
                    how = "unfinished" if ran else "result"
                    if ran and ran.status:
                        how = f"{ran.status}, {ran.duration_ms or 0} ms"
                    how += ", made up by middleware" if result.tool_call_id in made_up_results else ""
                    self._say(f"    < [{how}] {self._short(readable(result.text))}", dim=True)
                case (index, message):
                    mark = " (made up by middleware)" if index in made_up_replies else ""
                    self._message(message, mark if index in live else f"{mark} (rewound)")

    def _run(self, number: int, run: RunView) -> None:
        took = f", {run.duration_ms / 1000:.1f} s" if run.duration_ms is not None else ""
        self._say(f"\nRun {number} {run.run_id}: {run.status}, {len(run.calls)} call(s){took}", fg="cyan")
        if run.reason:
            self._say(f"  {run.reason}", fg="yellow")

    def _call(self, call: CallView) -> None:
        usage = call.usage or {}
        figures = [f"{call.input.model} ({call.input.backend})"] if call.input.model else []
        if usage:
            figures.append(f"{usage['prompt_tokens']:,} tokens in, {usage['completion_tokens']:,} out")
        figures += ["estimated"] if usage.get("estimated") else []
        figures += [f"{call.latency_ms} ms"] if call.latency_ms is not None else ["no reply"]
        self._say(f"  call {call.call_id}: {', '.join(figures)}", dim=True)
        if not call.input.verified:
            self._say(f"    {call.input.unverified_reason}", fg="yellow")
        for error in call.errors:
            self._say(f"    failed: {self._short(error)}", fg="yellow")

    def _message(self, message: Message, mark: str) -> None:
        content = message.content if isinstance(message.content, list) else []
        parts: list[str] = [part.type for part in content if part.type != "text"]
        said, files = message.text, attached_files(message)
        if files and not self._full:
            said = typed_text(message)
            parts += [f"attached {each['name']}, {each['lines']} line(s)" for each in files]
        if text := " ".join([said, *(f"[{kind}]" for kind in parts)]).strip():
            self._say(f"  {message.role}{mark}: {indent(text, '    ').lstrip()}")
        for call in message.tool_calls or ():
            self._tool_call(call.name if text else call.name + mark, call.arguments)

    def _tool_call(self, label: str, arguments: dict[str, Any]) -> None:
        self._say(f"    > {label} {self._short(json.dumps(arguments, ensure_ascii=False))}")

    def _short(self, text: str) -> str:
        return indent(text, "      ").lstrip() if self._full else one_line(text)

    def _say(self, text: str, *, dim: bool = False, fg: str | None = None) -> None:
        echo(indent(text, self._margin), dim=dim, fg=fg)


def _positions(events: list[dict[str, Any]], kind: str, key: str) -> dict[str, int]:
    """The transcript's length at each event of one kind, by its run's or call's id."""
    return {each[key]: each["payload"].get("store_len", 0) for each in events if each.get("type") == kind}


def _payloads(events: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [each["payload"] for each in events if each.get("type") == kind]


def as_data(source: Source) -> list[dict[str, Any]]:
    """The runs, without what each call was sent."""
    left_out = ("input", "response", "_first")
    return [asdict(run, filter=lambda field, _: field.name not in left_out) for run in session_runs(source)]
