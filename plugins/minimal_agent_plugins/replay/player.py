"""Going through a session's calls, up to the first that today's code makes differently."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from minimal_agent import Agent
from minimal_agent.audit import CallReader, ReconstructedCall, Source, Where, read_run_records
from minimal_agent.errors import describe_error
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.audit.verify import verify_calls

from .compare import Matcher, Request, diff
from .report import Replay, ReplayError
from .stage import Stage
from .tape import RecordedTape, SideCall


async def replay(agent: Agent, session: Where) -> Replay:
    """`session` is a session, its folder or a sub-agent's folder. Raises `ReplayError` if it is damaged."""
    source = await off_loop(Source.of, session)
    reader, report, matcher = CallReader(source), Replay(), Matcher()
    calls = await off_loop(_checked, source, reader)
    tape = RecordedTape(report)
    runs: dict[str, dict[str, Any]] = {
        run["run_id"]: run | {"number": number} for number, run in enumerate(read_run_records(source), 1)
    }
    records = source.records("calls.jsonl")
    outcomes = {
        event["call_id"]: event["payload"]
        for event in source.records("events.jsonl")
        if event["type"] in ("call.response", "call.failed")
    }
    last_use = {runs[each["run_id"]]["handle"]: each for each in records if "at" in each}
    last = next((each for each in reversed(records) if "at" in each), None)
    wanted = {side for each in records for side in each.get("sides", ())}
    parsed = cache(lambda ref: json.loads(reader.blob(ref)))
    stages: dict[str, Stage] = {}
    closed: Stage | None = None
    given_by_call: dict[str, dict[str, Any]] = {}
    sides: dict[str, SideCall] = {}
    for record, call in zip(records, calls, strict=True):
        changed = {key: ref and parsed(ref) for key, ref in record.get("given", {}).items()}
        given = given_by_call[call.call_id] = given_by_call.pop(record["after"], {}) | changed
        if call.call_id in wanted:
            outcome = outcomes.get(call.call_id, {})
            sides[call.call_id] = SideCall(
                call.call_id, Request.recorded(call, given), reader.reply(outcome.get("reply")), outcome
            )
        if "at" not in record:
            continue
        run = runs[call.run_id]
        if run["handle"] not in stages:
            stages[run["handle"]], closed = Stage(agent, source, tape, given["model"], closed), None
        stage = stages[run["handle"]]
        if last_use[run["handle"]] is record:
            closed = stages.pop(run["handle"])
        if record is last:
            matcher = Matcher()  # reads everything once more, in case today's code changed it in place
        tape.cue(call.call_id, run["number"], given, [sides.pop(each) for each in record.get("sides", ())])
        try:
            made = await stage.assemble(run, record, given, call.offered or [])
            if not matcher.matches(call, given, made):
                tape.differs("the request differs", diff(Request.recorded(call, given), Request.made(made)))
        except Exception as error:
            tape.differs(f"assembling it now fails with {describe_error(error)}", [])
        if not report.ok:
            return report
        report.matched += 1
        await asyncio.sleep(0)
    if others := len(records) - report.matched:
        report.notes.append(
            f"{others} other call(s), such as those that tools made or middleware changed, were not compared."
        )
    if children := await off_loop(source.children):
        report.notes.append(f"{len(children)} sub-agent(s) count only through their recorded results.")
    return report


def assert_replays(agent: Agent, session: Where) -> Replay:
    """Fail with a diff unless the agent makes the session's requests. For plain and async tests alike."""
    __tracebackhide__ = True
    # Not a coroutine, since one that nobody awaited would pass.
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(lambda: asyncio.run(replay(agent, session))).result()
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _checked(source: Source, reader: CallReader) -> list[ReconstructedCall]:
    calls = list(reader.calls())
    if problems := verify_calls(source, calls).problems:
        raise ReplayError(f"{source.directory} cannot be replayed: {problems[0]}.")
    if not source.records("calls.jsonl"):
        raise ReplayError(f"{source.directory} has no model call to replay.")
    if any("handle" not in run for run in read_run_records(source)):
        raise ReplayError(f"{source.directory} was recorded without what a replay needs. Record it again.")
    return calls
