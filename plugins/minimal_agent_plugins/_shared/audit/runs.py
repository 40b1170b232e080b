"""Runs, put together from the audit streams."""

from collections import Counter
from typing import Any

from attrs import asdict, field, frozen

from minimal_agent import MadeUp
from minimal_agent._storage.recorder import CALLS, EVENTS
from minimal_agent._values.messages import Message, Role

from .calls import CALL_NAMES, CallReader, ReconstructedCall
from .source import Source, Where, read_agent_meta, read_run_records


@frozen(kw_only=True)
class RunSummary:
    """How a run went, without its calls."""

    run_id: str
    started_at: str | None
    model: str | None
    backend: str | None
    status: str
    calls: int
    duration_ms: int | None
    reason: str | None


@frozen(kw_only=True)
class ToolExecution:
    """How one tool call went. `children` are the ids of its sub-agents."""

    tool_call_id: str
    name: str
    status: str | None
    """None if the call never ended."""
    duration_ms: int | None
    children: list[str]


@frozen(kw_only=True)
class SpawnedAgent:
    """A sub-agent that a tool started."""

    agent_id: str
    spawned_by: str
    task: str
    tool_call_id: str | None
    status: str | None
    duration_ms: int | None
    usage: dict[str, Any] | None


@frozen(kw_only=True)
class CallView:
    """A model call, its reply, and what the reply's tool calls did."""

    call_id: str
    ts: str
    input: ReconstructedCall
    response: Message | None
    """None if the call failed or was cancelled."""
    latency_ms: int | None
    usage: dict[str, Any] | None
    errors: list[str]
    """Of each attempt that failed."""
    tool_executions: list[ToolExecution]
    spawned_agents: list[SpawnedAgent]


@frozen(kw_only=True)
class RunView:
    """A run with each of its calls rebuilt."""

    run_id: str
    started_at: str | None
    model: str | None
    backend: str | None
    status: str
    calls: list[CallView] = field(repr=False)
    duration_ms: int | None
    reason: str | None
    _first: ReconstructedCall | None = field(repr=False)
    """Its first call of the conversation."""

    @property
    def tools(self) -> list[dict[str, Any]] | None:
        """Those that its first call sent."""
        return self._first.tools if self._first else None

    @property
    def system_prompt(self) -> str | None:
        """The one that its first call sent."""
        messages = self._first.messages if self._first else []
        return messages[0].text if messages and messages[0].role is Role.SYSTEM else None


def run_summaries(session_dir: Where) -> list[RunSummary]:
    """One row for each run, oldest first. Nothing is rebuilt."""
    source = Source.of(session_dir)
    runs = {str(run.get("run_id")): run for run in read_run_records(source)}
    uncounted = any("calls" not in run for run in runs.values())
    counts = Counter(record.get("run_id") for record in source.records(CALLS)) if uncounted else Counter()
    last = next(reversed(runs), None)
    return [
        RunSummary(
            run_id=run_id,
            started_at=run.get("ts_start"),
            model=run.get("model"),
            backend=run.get("backend"),
            status=_status(source, run.get("status", "running"), run_id == last),
            calls=run.get("calls", counts[run_id]),
            duration_ms=run.get("duration_ms"),
            reason=run.get("reason"),
        )
        for run_id, run in runs.items()
    ]


def single_run(session_dir: Where, run_id: str) -> RunView | None:
    """The run with this id, or None."""
    return next(iter(_views(Source.of(session_dir), run_id)), None)


def session_runs(session_dir: Where) -> list[RunView]:
    """Every run with its calls, oldest first."""
    return _views(Source.of(session_dir), None)


def _status(source: Source, recorded: str, is_last: bool) -> str:
    if recorded != "running":
        return recorded
    alive = is_last and source.held and (read_agent_meta(source) or {}).get("status", "running") == "running"
    return "running" if alive else "interrupted"


def run_outline(source: Source, run_id: str) -> RunView | None:
    """As `single_run`, but a call's `input` only names it. Together they grow with the run's square."""
    return next(iter(_views(source, run_id, rebuild=False)), None)


def call_view(source: Source, reader: CallReader, call_id: str) -> CallView:
    """One call with its reply. Raises `CallRecordNotFoundError`."""
    events, ended = _events_by_call(source)
    return _call_view(source, reader, reader.call(call_id), events.get(call_id, []), ended)


def _events_by_call(source: Source) -> tuple[dict[str | None, list[dict[str, Any]]], dict[str, Any]]:
    """Also how each sub-agent ended, by its id."""
    events: dict[str | None, list[dict[str, Any]]] = {}
    ended: dict[str, Any] = {}
    replied: str | None = None
    for event in source.records(EVENTS):
        call_id, payload = event.get("call_id"), event.get("payload") or {}
        match event.get("type"):
            case "call.response" if isinstance(payload.get("reply"), int):
                replied = call_id
            case MadeUp.type if payload.get("reply") is not None:
                replied = None
            case "tool.start" | "tool.end" | "agent.spawn" if payload.get("tool_call_id"):
                # A run that takes up a reply's calls, as after an approval, has made no model call yet.
                call_id = call_id or replied
            case "agent.end" if "agent_id" in payload:
                ended[payload["agent_id"]] = payload
        events.setdefault(call_id, []).append(event)
    return events, ended


def _views(source: Source, run_id: str | None, rebuild: bool = True) -> list[RunView]:
    reader = CallReader(source)
    events, ended = _events_by_call(source)
    named = (_named_call(each) for each in source.records(CALLS) if each.get("run_id") == run_id)
    calls: dict[str, list[CallView]] = {}
    for call in reader.calls(run_id) if rebuild else named:
        view = _call_view(source, reader, call, events.get(call.call_id, []), ended)
        calls.setdefault(call.run_id, []).append(view)
    turns = {record.get("call_id") for record in source.records(CALLS) if "purpose" not in record}
    views = []
    for summary in run_summaries(source):
        if run_id in (None, summary.run_id):
            own = calls.get(summary.run_id, [])
            first = next((call.input for call in own if call.call_id in turns), None)
            if first and not rebuild:
                first = reader.call(first.call_id)
            fields: dict[str, Any] = asdict(summary) | {"calls": own}
            views.append(RunView(**fields, first=first))
    return views


def _named_call(record: dict[str, Any]) -> ReconstructedCall:
    names: dict[str, Any] = {key: record.get(key) for key in CALL_NAMES}
    return ReconstructedCall(**names, unverified_reason="it was not rebuilt")


def _call_view(
    source: Source,
    reader: CallReader,
    call: ReconstructedCall,
    events: list[dict[str, Any]],
    ended: dict[str, Any],
) -> CallView:
    by_type: dict[str | None, list[dict[str, Any]]] = {}
    for event in events:
        by_type.setdefault(event.get("type"), []).append(event.get("payload") or {})

    def payloads(kind: str) -> list[dict[str, Any]]:
        return by_type.get(kind, [])

    response = next(iter(payloads("call.response")), {})
    last = response or next(reversed(payloads("call.failed")), {})
    # The latest counts, since a call that waited for an answer begins again.
    steps = (each.get("payload") or {} for each in events if each.get("type") in ("tool.start", "tool.end"))
    tools = {each.get("tool_call_id"): each for each in steps}
    unended = "running" if payloads("agent.spawn") and source.held else "interrupted"
    spawned = {each["agent_id"]: each for each in payloads("agent.spawn")}
    agents = [{"status": unended} | each | ended.get(id, {}) for id, each in spawned.items()]
    return CallView(
        call_id=call.call_id,
        ts=call.ts,
        input=call,
        response=reader.reply(response.get("reply")),
        latency_ms=last.get("latency_ms"),
        usage=last.get("usage"),
        errors=[each["error"] for each in payloads("call.failed")],
        tool_executions=[_fill(ToolExecution, {"children": []} | each) for each in tools.values()],
        spawned_agents=[_fill(SpawnedAgent, each) for each in agents],
    )


def _fill(kind: Any, values: dict[str, Any]) -> Any:
    return kind(**{each.name: values.get(each.name) for each in kind.__attrs_attrs__})
