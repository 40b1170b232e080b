"""A session's live branch as steps, which every format is written from."""

import json
from collections.abc import Iterator
from functools import cache, reduce
from operator import add
from typing import Any

from attrs import Factory, define

from minimal_agent import MadeUp, Message, Role, ToolCallChanged
from minimal_agent.audit import CallReader, Source, read_agent_meta, read_call_records, read_events
from minimal_agent.llm import Usage
from minimal_agent_plugins._shared.audit.calls import BrokenRecordError
from minimal_agent_plugins._shared.audit.unpacking import expand
from minimal_agent_plugins.compaction.offload.api import Offloaded, whole_from

_SHRINKING = {"cut", "summary", "elided", "clipped"}
_UNREADABLE = (BrokenRecordError, LookupError, TypeError, ValueError)


@define
class Step:
    """A message. For a reply, also its model call and what its tool calls gave."""

    message: Message
    timestamp: str | None = None
    call_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    prompt: str | None = None
    """The system prompt, if this call had another than the one before."""
    tools: list[dict[str, Any]] = Factory(list)
    results: dict[str, Message] = Factory(dict)
    outcomes: dict[str, dict[str, Any]] = Factory(dict)
    """By tool call: its status and duration, and what middleware did to it."""
    children: "list[Conversation]" = Factory(list)
    request: list[Message] | None = None
    """What the model was sent. Only for the first reply after a compaction."""
    is_copied: bool = False
    """It came from the session that this one is a fork of."""
    is_made_up: bool = False


@define
class Compaction:
    """From here on, the model got less than the whole conversation."""

    is_cut: bool
    """Whether older messages went altogether. If not, tool results were shortened."""
    summary: str = ""

    def __str__(self) -> str:
        if not self.is_cut:
            return "Tool results were shortened in later requests."
        return f"Older messages were {'replaced by a summary' if self.summary else 'left out'}."


@define(kw_only=True)
class Conversation:
    """A session's, or a sub-agent's."""

    id: str
    meta: dict[str, Any]
    """Its `session.json` or `agent.json`."""
    steps: list[Step | Compaction]
    usage: Usage | None
    """All that it spent: also on sub-agents, summaries, failed calls and rewound runs."""
    rewound: int
    """How many messages are on other branches."""
    children: "list[Conversation]" = Factory(list)

    @property
    def replies(self) -> list[Step]:
        return [s for s in self.steps if isinstance(s, Step) and s.message.role is Role.ASSISTANT]

    @property
    def parent(self) -> dict[str, Any]:
        """The ids of the run, the call and the tool call that started a sub-agent."""
        return self.meta.get("parent") or {}

    def tree(self) -> "Iterator[Conversation]":
        yield self
        for child in self.children:
            yield from child.tree()


def read_conversation(source: Source, warnings: list[str]) -> Conversation:
    """One pass over each stream. What is damaged or missing is added to `warnings`."""
    log, meta = source.log, read_agent_meta(source) or source.meta
    steps, by_line = _steps(source, warnings)
    conversation = Conversation(
        id=source.directory.name if source.prefix else meta.get("session_id", source.directory.name),
        meta=meta,
        steps=steps,
        usage=_spent(source, meta),
        rewound=sum(line is not None for line in log.lines) - len(log.live),
    )
    by_tool_call = {call.id: step for step in by_line.values() for call in step.message.tool_calls or ()}
    _add_events(source, by_line, by_tool_call)
    by_call = {step.call_id: step for step in conversation.replies if step.call_id}
    _add_requests(source, steps, by_call, warnings)

    live_runs = {None, *(record.data.get("id") for _, record in log.live_of("run"))}
    children = [(read_agent_meta(child) or {}, child) for child in source.children()]
    for child_meta, child_source in sorted(children, key=lambda pair: pair[0].get("created_at", "")):
        parent = child_meta.get("parent") or {}
        step = by_tool_call.get(parent.get("tool_call_id", "")) or by_call.get(parent.get("call_id", ""))
        if step is None and parent.get("run_id") not in live_runs:
            continue
        child = read_conversation(child_source, warnings)
        if child.steps:
            conversation.children.append(child)
            if step:
                step.children.append(child)
    warnings += [*log.damage, *(source.prefix + each for each in source.damage)]
    return conversation


def _steps(source: Source, warnings: list[str]) -> tuple[list[Step | Compaction], dict[int, Step]]:
    """The steps in order, and by their lines in the transcript."""
    log = source.log
    offloaded = log.state(Offloaded)
    forks = (record.at for _, record in log.live_of("run") if record.data.get("status") == "forked")
    copied = max(forks, default=0)

    def read_result(key: str) -> bytes | None:
        data = source.blob(key)
        if data is None:
            warnings.append(f"the stored result {key} is missing or was changed, so only its ends are here")
        return data

    steps: list[Step | Compaction] = []
    by_line: dict[int, Step] = {}
    waiting: dict[str | None, Step] = {}
    for entry in _entries(source):
        if isinstance(entry, Compaction):
            if not (steps and isinstance(steps[-1], Compaction)):
                steps.append(entry)
            elif entry.is_cut:  # one compaction may take several stages
                steps[-1] = entry
            continue
        line, message = entry
        if message.role is Role.TOOL and isinstance(message.content, str):
            message = message.model_copy(update={"content": whole_from(message.text, offloaded, read_result)})
        if message.tool_call_id and message.tool_call_id in waiting:
            waiting.pop(message.tool_call_id).results[message.tool_call_id] = message
        else:
            step = by_line[line] = Step(message, is_copied=line < copied)
            waiting.update((call.id, step) for call in message.tool_calls or ())
            steps.append(step)
    return steps, by_line


def _entries(source: Source) -> Iterator[tuple[int, Message] | Compaction]:
    """The live branch's messages, each with its line, and its compactions."""
    log, summary = source.log, ""

    def messages(first: int, last: int) -> Iterator[tuple[int, Message]]:
        return ((line, each) for line, each in enumerate(log.lines[first:last], first) if each)

    for start, end in log.branch(log.position):
        done = start.messages
        for record in log.records[start.records : end.records]:
            if record and record.type == "compaction.plan" and record.data.keys() & _SHRINKING:
                upto = max(done, min(record.at, end.messages))
                yield from messages(done, upto)
                done, summary = upto, record.data.get("summary", summary)
                is_cut = "cut" in record.data or "summary" in record.data
                yield Compaction(is_cut, summary if is_cut else "")
        yield from messages(done, end.messages)


def _spent(source: Source, meta: dict[str, Any]) -> Usage | None:
    # From the journal, since the totals in `meta` lack a run that is going on or was killed.
    records = (record.data for record in source.log.records if record and record.type == "usage")
    parts: list[Usage] = []
    for data in records:
        if "snapshot" in data:
            parts.clear()
        parts.append(Usage.model_validate(data.get("snapshot", data)))
    if not parts and meta.get("usage"):
        return Usage.model_validate(meta["usage"])
    return reduce(add, parts) if parts else None


def _add_events(source: Source, by_line: dict[int, Step], by_tool_call: dict[str, Step]) -> None:
    for event in read_events(source):
        kind, payload = event.get("type"), event.get("payload") or {}
        if kind == "run.start" and (step := by_line.get(payload.get("store_len", 0) - 1)):
            if step.message.role is Role.USER and not step.is_copied:
                step.timestamp = step.timestamp or event.get("ts")
        elif kind == "call.response" and (step := by_line.get(payload.get("reply", -1))):
            step.timestamp, step.call_id = event.get("ts"), event.get("call_id")
            step.usage = Usage.model_validate(payload["usage"]) if payload.get("usage") else None
            step.finish_reason = payload.get("finish_reason")
        elif kind == MadeUp.type and (step := by_line.get(payload.get("reply", -1))):
            step.is_made_up = True
        elif step := by_tool_call.get(payload.get("tool_call_id", "")):
            outcome = step.outcomes.setdefault(payload["tool_call_id"], {})
            if kind == "tool.start":  # again, after it waited for an answer
                outcome.pop("status", None)
                outcome.pop("duration_ms", None)
            elif kind == "tool.end":
                outcome.update(status=payload.get("status"), duration_ms=payload.get("duration_ms"))
            elif kind == MadeUp.type:
                outcome["made_up"] = True
            elif kind == ToolCallChanged.type:
                outcome["changed_to"] = {"name": payload["name"], "arguments": payload["arguments"]}


def _add_requests(
    source: Source, steps: list[Step | Compaction], by_call: dict[str, Step], warnings: list[str]
) -> None:
    """Each reply's model, prompt and tools. Few requests are rebuilt, since all would take quadratic time."""
    reader = CallReader(source)
    read_tools = cache(lambda ref: json.loads(reader.blob(ref)))
    after_compaction = set(_calls_after_compaction(steps))
    latest: dict[str, list[Any]] = {}
    prompt = ""
    for record in read_call_records(source):
        call_id = record.get("call_id", "")
        step = by_call.get(call_id)
        if step:
            step.model = record.get("model")
        if "wire" not in record:  # another program wrote it
            continue
        try:
            link = record["messages"]
            items = latest.pop(record["after"]) if record["after"] else []
            del items[link["keep"] :]
            # With no compaction only the first item is read, and a long range need not be spelt out.
            items += link["then"] if not after_compaction else expand(link["then"], len(source.lines))
            latest[call_id] = items
            if step is None:
                continue
            has_prompt = bool(items) and isinstance(items[0], dict)
            first = reader.message(items[0])[0] if has_prompt else None
            if first and first.role is Role.SYSTEM and first.text != prompt:
                step.prompt = prompt = first.text
            step.tools = read_tools(record["tools"]) if record["tools"] else []
            if call_id in after_compaction:
                step.request = [reader.message(item)[0] for item in items]
        except _UNREADABLE:
            warnings.append(f"the record of call {call_id} is damaged, so its prompt and tools may be lost")


def _calls_after_compaction(steps: list[Step | Compaction]) -> Iterator[str]:
    is_due = False
    for step in steps:
        if isinstance(step, Compaction):
            is_due = True
        elif is_due and step.call_id:
            is_due = False
            yield step.call_id
