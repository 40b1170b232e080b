import asyncio
import json
import random
import shutil

import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent import Agent, Context, Message, Role, ToolContext, session_runs, tool
from minimal_agent.audit import CallReader, Source, read_call_records, verify_session
from minimal_agent.context_sources import Placement
from minimal_agent.testing import Call, ModelServer, Reply, ScriptedModel, call
from tests.support import add, user

PROJECTIONS = {
    "all": lambda messages, dice: messages,
    "window": lambda messages, dice: messages[:1] + messages[1:][-dice.randint(1, 4) :],
    "sample": lambda messages, dice: messages[:1] + [m for m in messages[1:] if dice.random() < 0.6],
    "elide": lambda messages, dice: [
        m.model_copy(update={"content": "…"}) if m.role is Role.TOOL and dice.random() < 0.5 else m
        for m in messages
    ],
    "summary": lambda messages, dice: [
        Message(role=Role.SYSTEM, content=f"{len(messages)} so far"),
        *messages[-2:],
        user("go"),
    ],
    "shuffle": lambda messages, dice: [*dice.sample(messages, len(messages)), messages[0]],
}


class Changing:
    def __init__(self, placement, dice):
        self.name, self.placement, self.dice = placement.value, placement, dice

    async def gather(self, session):
        return self.dice.choice([None, "same", f"é\u2028{self.dice.random()}"])


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(PROJECTIONS)),
    st.sets(st.sampled_from(Placement)),
    st.booleans(),
)
def test_every_call_is_rebuilt_to_the_bytes_that_the_server_got(seed, projection, placements, stream):
    dice = random.Random(seed)

    class Projected(Context):
        def project(self):
            return PROJECTIONS[projection](self._store.messages, dice)

    def answer(request):
        choices = [Call("add", {"a": dice.randint(0, 2), "b": 1}), Call("aside"), Call("nested")]
        return Reply(dice.choice(["", "text"]), dice.choices(choices, k=dice.choice([0, 1, 1, 2])))

    @tool
    async def aside() -> str:
        return (await agent.llm.generate([user(f"aside {dice.random()}")])).text

    @tool
    async def nested(ctx: ToolContext) -> str:
        with ctx.session.spawn(spawned_by="nested", task="t", tool_call_id=ctx.tool_call_id) as scope:
            return (await child.ask("sub-task", session=child.new_context(scope))).text

    async def play():
        session = await agent.create_session()
        for number in range(3):
            await agent.ask(
                f"task {number}", session=dice.choice([session, session.session_id]), stream=stream
            )
        return session

    with ModelServer(answer) as model:
        shared = {
            "context_cls": Projected,
            "context_sources": [Changing(each, dice) for each in sorted(placements)],
        }
        agent = Agent(model.llm(), [add, aside, nested], max_turns=4, **shared)
        child = Agent(agent.llm, [add, aside], max_turns=2, **shared)
        session = asyncio.run(play())
    calls = [each for scope in Source.of(session.session_dir).tree() for each in CallReader(scope).calls()]
    assert sorted(each.body for each in calls) == sorted(model.bodies)
    for each in calls:
        sent = json.loads(each.body)["messages"]
        assert [(m.role, m.text) for m in each.messages] == [(m["role"], m["content"] or "") for m in sent]
    assert verify_session(session).problems == []


@pytest.fixture
async def recorded(model):
    model.add(call("add", a=1, b=2), "three")
    agent = Agent(
        model.llm(), [add], prompt="Add.", context_sources=[Changing(Placement.RUN, random.Random(5))]
    )
    session = await agent.create_session()
    await agent.ask("sum", session=session)
    return session


async def test_changing_any_byte_of_the_transcript_or_a_blob_fails_verification(recorded):
    assert verify_session(recorded).ok
    blobs = list((recorded.session_dir / "blobs").iterdir())
    assert len(blobs) == 6
    for path in [recorded.session_dir / "messages.jsonl", *blobs]:
        original = path.read_bytes()
        for index in range(len(original)):
            path.write_bytes(original[:index] + bytes([original[index] ^ 1]) + original[index + 1 :])
            assert not verify_session(recorded).ok, (path.name, index)
        path.write_bytes(original)


@pytest.mark.parametrize("name", ["calls.jsonl", "pieces.jsonl", "runs.jsonl", "blobs", "messages.jsonl"])
async def test_a_removed_file_fails_verification(recorded, cli, name):
    (recorded.session_dir / name).rename(recorded.session_dir / "moved")
    assert cli("sessions", "verify", recorded.session_id).returncode == 1


async def test_a_copied_folder_verifies_by_itself(recorded, tmp_path):
    assert verify_session(shutil.copytree(recorded.session_dir, tmp_path / "copy")).verified == 2


@pytest.mark.parametrize("name", ["blobs", "calls.jsonl", "pieces.jsonl", "events.jsonl"])
async def test_an_audit_that_cannot_be_written_is_a_reported_gap_and_heals(model, caplog, name):
    agent = Agent(model.llm(), [add])
    session = await agent.create_session()
    path = session.session_dir / name
    path.unlink(missing_ok=True)
    path.touch() if name == "blobs" else path.mkdir()
    model.add(call("add", a=1, b=2), "three", "again")
    assert (await agent.ask("sum", session=session)).text == "three"
    assert "gap in its audit" in caplog.text
    assert any("the audit has a gap" in problem for problem in verify_session(session).problems)
    path.unlink() if name == "blobs" else path.rmdir()
    await agent.ask("more", session=session)
    assert session_runs(session)[-1].calls[0].input.body == model.bodies[-1]


async def test_diff_shows_what_changed_between_two_calls(recorded, model, cli):
    model.add("ok")
    await Agent(model.llm(), prompt="Subtract.").ask("more", session=recorded.session_id)
    first, second, third = (record["call_id"] for record in read_call_records(recorded))
    assert cli("sessions", "diff", recorded.session_id, first, second).returncode == 0
    changed = cli("sessions", "diff", recorded.session_id, first, third)
    assert changed.returncode == 1 and {"-Add.", "+Subtract.", "-[tool add]"} <= set(
        changed.stdout.split("\n")
    )


async def test_the_record_stays_within_four_times_its_payload_however_long_the_run():
    dice = random.Random(0)

    @tool(read_only=True)
    async def fetch() -> str:
        return dice.randbytes(512).hex()

    async def ratio(steps):
        agent = Agent(ScriptedModel([*[call("fetch")] * steps, "done"]).llm(), [fetch], max_turns=steps + 1)
        session = await agent.create_session()
        await agent.ask("go", session=session)
        assert verify_session(session).verified == steps + 1
        return sum(path.stat().st_size for path in session.session_dir.rglob("*") if path.is_file()) / (
            steps * 1024
        )

    short, long = await ratio(200), await ratio(2000)
    print(f"disk over payload: {short:.3f} at 200 steps, {long:.3f} at 2,000")
    assert round(long, 2) <= round(short, 2) <= 4


async def test_verifying_notices_any_missing_blob(scripted):
    @tool
    async def aside() -> str:
        return (await agent.llm.generate([user("aside")])).text[:3]

    scripted.add(call("aside"), "a reply that only a blob holds", "done")
    agent = Agent(scripted.llm(), [aside])
    folder = agent.session_manager.base_dir / (await agent.ask("go")).session_id
    blobs = {path: path.read_bytes() for path in (folder / "blobs").iterdir()}
    assert verify_session(folder).ok and len(blobs) >= 5
    for path, data in blobs.items():
        path.unlink()
        assert not verify_session(folder).ok, data
        path.write_bytes(data)
