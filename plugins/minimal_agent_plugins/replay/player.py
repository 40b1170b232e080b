"""Going through a session's calls, up to the first that today's code makes differently."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from minimal_agent import Agent, Message
from minimal_agent.audit import CallReader, Source, Where, read_run_records, verify_session
from minimal_agent.plugins import off_loop

from .compare import Request, diff
from .report import Replay, ReplayError
from .stage import Stage
from .tape import RecordedTape, SideCall


async def replay(agent: Agent, session: Where) -> Replay:
    """`session` is a session, its folder or a sub-agent's folder. Raises `ReplayError` if it is damaged."""
    source = await off_loop(_checked, session)
    reader, report = CallReader(source), Replay()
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
    wanted = {side for each in records for side in each.get("sides", ())}
    stages: dict[str, Stage] = {}
    given_by_call: dict[str, dict[str, Any]] = {}
    sides: dict[str, SideCall] = {}
    for record, call in zip(records, reader.calls(), strict=True):
        changed = {key: ref and json.loads(reader.blob(ref)) for key, ref in record.get("given", {}).items()}
        given = given_by_call[call.call_id] = given_by_call.pop(record["after"], {}) | changed
        recorded = Request.of(_without_examples(call.assembled, given), call.offered, given.get("options"))
        if call.call_id in wanted:
            outcome = outcomes.get(call.call_id, {})
            sides[call.call_id] = SideCall(
                call.call_id, recorded, reader.reply(outcome.get("reply")), outcome
            )
        if "at" not in record:
            continue
        run = runs[call.run_id]
        if run["handle"] not in stages:
            stages[run["handle"]] = Stage(agent, source, tape, given["model"])
        stage = stages[run["handle"]]
        if last_use[run["handle"]] is record:
            del stages[run["handle"]]
        tape.cue(call.call_id, run["number"], given, [sides.pop(each) for each in record.get("sides", ())])
        try:
            made = Request.made(await stage.assemble(run, record, given, call.offered or []))
        except Exception as error:
            tape.differs(f"assembling it now fails with {type(error).__name__}: {error}", [])
        else:
            if made != recorded:
                tape.differs("the request differs", diff(recorded, made))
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


def _without_examples(messages: list[Message], given: dict[str, Any]) -> list[Message]:
    """An older record has SmolLM2's example turns among its messages. They are now in its chat template."""
    model = given.get("switched") or given.get("model") or {}
    for example in (model.get("profile") or {}).get("examples", ()):
        turns = [Message(**each) for each in example]
        for start in (0, 1):  # after the system message, if there is one
            if messages[start : start + len(turns)] == turns:
                messages = [*messages[:start], *messages[start + len(turns) :]]
                break
    return messages


def _checked(session: Where) -> Source:
    source = Source.of(session)
    if problems := verify_session(source).problems:
        raise ReplayError(f"{source.directory} cannot be replayed: {problems[0]}.")
    if not source.records("calls.jsonl"):
        raise ReplayError(f"{source.directory} has no model call to replay.")
    if any("handle" not in run for run in read_run_records(source)):
        raise ReplayError(f"{source.directory} was recorded without what a replay needs. Record it again.")
    return source
