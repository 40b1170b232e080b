"""Checking a whole session: its calls, its transcripts and its blobs."""

import re
from collections.abc import Iterable

from attrs import Factory, define

from minimal_agent._storage.log import _collector_paused
from minimal_agent._storage.recorder import CALL_VERSION, CALLS, EVENTS, RUNS
from minimal_agent._storage.states import Runs
from minimal_agent._storage.store import BLOBS_FOLDER
from minimal_agent._values.codec import digest, sha256_ref
from minimal_agent._values.messages import FilePart, ImagePart

from .calls import CallReader, ReconstructedCall
from .source import Source, Where

_KEY = "([0-9a-f]{32})"
_MAX_COUNTED = 100_000
"""A damaged count must not fill the memory."""


@define
class Verification:
    """What `verify_session` found."""

    scopes: int = 0
    calls: int = 0
    verified: int = 0
    problems: list[str] = Factory(list)
    notes: list[str] = Factory(list)
    """What cannot be checked, and is no sign of a change."""

    @property
    def ok(self) -> bool:
        return not self.problems


@_collector_paused()
def verify_session(session_dir: Where) -> Verification:
    """Check a scope and all its sub-agents."""
    root = Source.of(session_dir)
    return verify_calls(root, CallReader(root).calls())


def verify_calls(root: Source, calls: Iterable[ReconstructedCall]) -> Verification:
    """As `verify_session`, for a caller that has rebuilt the calls of this scope itself."""
    report = Verification()
    wanted: set[str] = set()
    keys: set[str] = set()
    for source in root.tree():
        report.scopes += 1
        problems = _check_calls(source, calls if source is root else CallReader(source).calls(), report)
        problems += [*_check_transcript(source, report), *_check_gaps(source)]
        wanted |= _other_blobs(source)
        keys |= _data_keys(source)
        report.problems += [f"{source.prefix}{problem}" for problem in (*problems, *source.damage)]
        report.problems += source.log.damage
    stored = {f"sha256:{name}" for name in root.reader.names("blobs")}
    report.problems += [f"the blob {ref} is missing" for ref in sorted(wanted - stored)]
    missing = keys.difference(root.reader.names(BLOBS_FOLDER))
    report.problems += [f"{BLOBS_FOLDER}/{key} is missing" for key in sorted(missing)]
    for folder in ("blobs", BLOBS_FOLDER):
        for name in root.reader.names(folder):
            # A blob is named by its hash, or by the start of it. One with a dot is still being written.
            if "." not in name and not digest(root.reader.read(f"{folder}/{name}")).hex().startswith(name):
                report.problems.append(f"{folder}/{name} was changed")
    return report


def _check_calls(source: Source, calls: Iterable[ReconstructedCall], report: Verification) -> list[str]:
    problems, foreign = [], 0
    for record, call in zip(source.records(CALLS), calls, strict=True):
        report.calls += 1
        report.verified += call.verified
        if record.get("v") in range(CALL_VERSION) and "wire" not in record:
            foreign += 1
        elif not call.verified:
            problems.append(f"call {call.call_id}: {call.unverified_reason}")
    if foreign:
        report.notes.append(
            f"{source.prefix}{CALLS}: {foreign} call(s) recorded by another program are not verifiable"
        )
    return problems


def _other_blobs(source: Source) -> set[str]:
    """Those that no request holds: what a replay needs, and the replies to side calls."""
    refs: list[object] = []
    for record in (*source.records(CALLS), *source.records(EVENTS)):
        match record:
            case {"given": dict(given)}:
                refs += given.values()
            case {"type": "call.response", "payload": {"reply": reply}}:
                refs.append(reply)
    return {ref for ref in refs if isinstance(ref, str)}


def _data_keys(source: Source) -> set[str]:
    """What any branch needs from `data/`: a journal record's `blob`, a message's media, an event's image."""
    found = [(_KEY, record.data.get("blob")) for record in source.log.records if record]
    for message in source.log.lines:
        for part in message.content if message and isinstance(message.content, list) else ():
            if isinstance(part, ImagePart | FilePart):
                url = part.image_url.url if isinstance(part, ImagePart) else part.file.file_data
                found.append((f"blob:.*,{_KEY}", url))
    for event in source.records(EVENTS):
        match event:
            case {"payload": {"image": address}}:
                found.append((f"api/sessions/.*/media/{_KEY}", address))
    matches = (re.fullmatch(pattern, text) for pattern, text in found if isinstance(text, str))
    return {each[1] for each in matches if each}


def _check_transcript(source: Source, report: Verification) -> list[str]:
    problems, log = [], source.log
    losses = [
        record.data for record in log.records if record and record.type == Runs.name and "lost" in record.data
    ]
    for loss in losses:
        report.notes.append(
            f"{source.prefix}messages.jsonl lost lines {loss['sealed'] + 1} to {loss['lost']}"
        )
    for record in source.records(RUNS):
        match record.get("transcript"):
            case {"lines": [int(start), int(end)], "sha256": str(expected)}:
                lost = any(loss["sealed"] < end <= loss["lost"] for loss in losses)
                if not lost and sha256_ref(b"".join(log.digests[start:end])) != expected:
                    problems.append(f"messages.jsonl was changed within lines {start + 1} to {end}")
    return problems


def _check_gaps(source: Source) -> list[str]:
    journal = [record for record in source.log.records if record]
    gaps = [
        f"the audit has a gap: {record.data.get('cause')}" for record in journal if record.type == "audit.gap"
    ]
    # A reply is reported after its call was recorded, and a run's end after its start.
    replied = {
        event.get("call_id") for event in source.records(EVENTS) if event.get("type") == "call.response"
    }
    counted = set()
    for closing in source.records(RUNS):
        match closing:
            # A run that was stopped may have numbered a call that it never got to record or send.
            case {"status": "completed", "run_id": str(run_id), "calls": int(calls)}:
                counted |= {f"{run_id}:c{number}" for number in range(1, min(calls, _MAX_COUNTED) + 1)}
    missing = (replied | counted) - {record.get("call_id") for record in source.records(CALLS)}
    gaps += [f"call {call_id} has no record" for call_id in sorted(map(str, missing))]
    recorded = {record.get("run_id") for record in source.records(RUNS)}
    for record in journal:
        run = record.data
        closed = record.type == Runs.name and "sealed" in run
        if closed and run.get("status") not in ("running", "interrupted") and run.get("id") not in recorded:
            gaps.append(f"run {run.get('id')} has no record")
    for event in source.records(EVENTS):
        if event.get("type") == "agent.spawn":
            agent_id = event["payload"].get("agent_id")
            if not source.read(f"agents/{agent_id}/agent.json"):
                gaps.append(f"sub-agent {agent_id} has no record")
    return gaps
