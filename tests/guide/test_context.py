import pytest

from minimal_agent import Agent, Context, Role, session_runs
from minimal_agent.agent import SessionConfigMismatchError
from minimal_agent.audit import read_events, verify_session
from minimal_agent.context_sources import Placement
from minimal_agent.testing import Reply, call
from tests.guide.support import Weigh, converse, files, sent
from tests.support import drain, texts, user

WEIGH = call("weigh", parcel="box")


class Ticker:
    def __init__(self, name, placement=None):
        self.name, self.count = name, 0
        if placement:
            self.placement = placement

    async def gather(self, session):
        self.count += 1
        return f"{self.name}#{self.count}"


class Ends(Context):
    def project(self):
        stored = self._store.messages
        return stored[:1] + stored[1:][-2:]


class Splitting(Context):
    def project(self):
        stored = self._store.messages
        return stored[:1] + stored[1:][-1:]


class Noting(Context):
    async def assemble(self):
        note = self._session.state_dir / "note"
        note.write_text((note.read_text() if note.exists() else "") + "|")
        return [*await super().assemble(), user(note.read_text())]


class Masking(Context):
    def add(self, msg):
        if isinstance(msg.content, str):
            msg = msg.model_copy(update={"content": msg.content.replace("hunter2", "***")})
        super().add(msg)


async def test_each_placement_has_its_place_and_its_rhythm(model):
    sources = [Ticker("once"), Ticker("run", Placement.RUN), Ticker("call", Placement.CALL)]
    agent = Agent(model.llm(), [Weigh()], prompt="Sort mail.", context_sources=sources)
    session = await agent.create_session()
    assert sources[0].count == 0
    model.add(WEIGH, "done", "again")
    await drain(agent, session.context, "first")
    await drain(agent, session.context, "second")
    run, live = '<context name="run">\nrun#{}\n</context>', '<context name="call">\ncall#{}\n</context>'
    assert sent(model, 0)[1:] == [f"first\n\n{run.format(1)}\n\n{live.format(1)}"]
    assert sent(model, 1)[1:] == [f"first\n\n{run.format(1)}", None, "3 kg", live.format(2)]
    assert sent(model, 2)[1] == "first"
    assert sent(model, 2)[-1] == f"second\n\n{run.format(2)}\n\n{live.format(3)}"
    (system,) = {sent(model, index)[0] for index in range(3)}
    assert system.startswith("Sort mail.")
    assert system.endswith('<context name="once">\nonce#1\n</context>')
    assert texts(session.context.get_messages()) == [system, "first", "", "3 kg", "done", "second", "again"]
    assert b"#" not in (session.session_dir / "messages.jsonl").read_bytes()


async def test_a_resumed_session_gathers_its_prompt_afresh(model, workspace):
    (workspace / "role.md").write_text("Count parcels.")
    agent = Agent(model.llm(), [], prompt=workspace / "role.md", context_sources=[Ticker("once")])
    model.add("a", "b")
    await agent.ask("two", session=(await agent.ask("one")).session_id)
    assert sent(model)[0].startswith("Count parcels.")
    assert "once#2" in sent(model)[0]


async def test_a_source_that_raises_or_is_silent_is_left_out(model):
    class Broken(Ticker):
        async def gather(self, session):
            raise OSError("no disk")

    class Silent(Ticker):
        async def gather(self, session):
            return None

    session = await converse(
        model, "ok", context_sources=[Broken("broken"), Silent("silent"), Ticker("fine")]
    )
    assert [name in sent(model)[0] for name in ("broken", "silent", "fine")] == [False, False, True]
    (failure,) = [each["payload"] for each in read_events(session) if each["type"] == "source.failed"]
    assert failure == {"source": "broken", "error": "OSError: no disk"}


async def test_a_source_sees_the_sessions_workspace_and_transcript(model, workspace):
    class Looking(Ticker):
        async def gather(self, session):
            return f"{session.workspace_root} {len(session.transcript.tool_calls('weigh'))} {session.id}"

    options = {"context_sources": [Looking("look", Placement.CALL)], "workspace_root": workspace}
    session = await converse(model, WEIGH, "ok", tools=[Weigh()], **options)
    assert f"{workspace} 1 {session.session_id}" in sent(model)[-1]


async def test_a_projection_shapes_the_request_and_spares_the_store(model):
    replies = call("weigh", parcel="a"), call("weigh", parcel="bb"), "ok"
    session = await converse(model, *replies, tools=[Weigh()], context_cls=Ends)
    assert sent(model)[1:] == ["begin", None, "2 kg"]
    session.context.store.messages.clear()
    assert len(session.context.store.messages) == 6
    assert [each.input.body for each in session_runs(session)[0].calls] == model.bodies


async def test_a_projection_that_splits_a_call_from_its_result_is_repaired(model):
    session = await converse(model, Reply(calls=[WEIGH, WEIGH]), "ok", tools=[Weigh()], context_cls=Splitting)
    assert model.problems == []
    assert verify_session(session).verified == 2


async def test_assemble_may_invent_messages_and_keep_state_across_a_resume(model):
    agent = Agent(model.llm(), [], context_cls=Noting)
    model.add("a", "b")
    session = await agent.load_session((await agent.ask("one")).session_id)
    await agent.ask("two", session=session)
    assert sent(model)[-1].endswith("||")
    assert texts(session.context.store.messages) == ["one", "a", "two", "b"]
    assert verify_session(session).verified == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("padding", [0, 300_000])
async def test_what_add_redacts_reaches_no_file_and_no_request(model, workspace, stream, padding):
    class Leaky(Weigh):
        def render_result_for_assistant(self, out):
            return "label hunter2 " + "x" * padding

    model.add(Reply("trying hunter2", [WEIGH]), "it was hunter2")
    agent = Agent(model.llm(), [Leaky()], context_cls=Masking, workspace_root=workspace)
    result = await agent.ask("my password is hunter2", stream=stream)
    written = files(workspace.parent)
    assert [name for name, data in written.items() if b"hunter2" in data] == []
    assert any(b"label ***" in data for data in written.values())
    assert b"hunter2" not in b"".join(model.bodies)
    assert result.text == "it was ***"


@pytest.mark.parametrize(("made", "loaded"), [(Ends, Context), (Context, Ends)])
async def test_a_session_resumes_only_with_its_context_class(model, made, loaded):
    session = await Agent(model.llm(), [], context_cls=made).create_session()
    with pytest.raises(SessionConfigMismatchError, match="Ends"):
        await Agent(model.llm(), [], context_cls=loaded).load_session(session.session_id)
    assert (
        type((await Agent(model.llm(), [], context_cls=made).load_session(session.session_id)).context)
        is made
    )


async def test_a_bare_context_runs_and_records_nothing(model, workspace):
    model.add(WEIGH, "ok")
    context = Context(behavior_prompt="Be plain.")
    await drain(Agent(model.llm(), [Weigh()]), context, "go")
    assert sent(model) == ["Be plain.", "go", None, "3 kg"]
    assert (context.session.id, context.session.state_dir.is_dir()) == (None, True)
    assert context.session.transcript[-1].role is Role.ASSISTANT
    assert [name for name in files(workspace.parent) if "/ledger.sqlite" not in name] == []
    assert Context().get_messages() == []
