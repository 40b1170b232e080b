"""Checks on a run's input and output."""

from pathlib import Path

import pytest

from minimal_agent import Agent, Blocked, Finish, Guardrail, Retry, SessionManager, ToolContext, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.replay.api import replay


class Input(Guardrail):
    def __init__(self):
        self.seen = []

    def check_input(self, text):
        self.seen.append(text)
        if "essay" in text:
            raise Blocked("Off topic.")


class Output(Guardrail):
    async def check_output(self, text):
        if "SECRET" in text:
            raise Blocked("Withheld.")


@tool
def reveal():
    """End with the code."""
    return Finish("SECRET")


async def test_a_blocked_message_never_reaches_the_model_and_the_session_goes_on():
    model = ScriptedModel(["Hello.", "Bye."])
    agent = Agent(model.llm(), prompt="Help.", middleware=[Input()])
    id = (await agent.ask("Hi.")).session_id
    with pytest.raises(Blocked, match="Off topic"):
        await agent.ask("My essay.", session=id)
    await agent.ask("Thanks.", session=id)
    assert [each.text for each in model.requests[-1].messages[1:]] == ["Hi.", "Hello.", "Thanks."]
    session = await agent.load_session(id)
    assert verify_session(session).problems == []
    report = await replay(agent, session)
    assert report.ok and report.matched == 2


async def test_a_second_agent_as_the_check_is_counted_in_the_run():
    judge = Agent(ScriptedModel(['{"value": true}', '{"value": false}']).llm())

    class Judged(Guardrail):
        async def check_input(self, text):
            if not (await judge.ask(text, output=bool)).output:
                raise Blocked("No.")

    agent = Agent(ScriptedModel(["Hello."]).llm(), middleware=[Judged()])
    assert (await agent.ask("Hi.")).usage.total_tokens == 30
    with pytest.raises(Blocked):
        await agent.ask("Hi.", owner="ada")
    [chat] = await agent.list_sessions(owner="ada")
    assert {each.asked_by for each in agent.session_manager.list_sessions(owner="ada")} == {
        None,
        chat.session_id,
    }
    assert (await agent.forget("ada"))["sessions"] == 2


@pytest.mark.parametrize("make", [SessionManager.in_memory, lambda: SessionManager(base_dir="chats")])
async def test_a_judges_sessions_are_kept_with_the_chat_and_go_with_it(make):
    judge, manager = Agent(ScriptedModel(lambda _: "Fine.").llm()), make()

    class Judged(Guardrail):
        async def check_input(self, text):
            await judge.ask("Sure?", session=(await judge.ask(text)).session_id)

    agent = Agent(ScriptedModel(lambda _: "Hello.").llm(), middleware=[Judged()], session_manager=manager)
    first, second = [(await agent.ask("Hi.", owner="ada")).session_id for _ in range(2)]
    assert len(manager.list_sessions()) == 4 and not Path(".minimal_agent/sessions").exists()
    manager.delete_session(first)
    assert {each.asked_by or each.session_id for each in manager.list_sessions()} == {second}
    assert (await agent.forget("ada"))["sessions"] == 2
    assert manager.list_sessions() == []


async def test_a_guardrail_does_not_check_its_own_judge():
    class Judged(Guardrail):
        async def check_output(self, text):
            await agent.ask(f"Is this fine? {text}")

    with ScriptedModel(["Hello.", "Yes."]) as model:
        agent = Agent(model.llm(), middleware=[Judged()])
        assert (await agent.ask("Hi.")).text == "Hello."


async def test_only_the_users_words_are_input():
    def not_short(text):
        if text == "Hm.":
            raise Retry("Say more.")

    check, model = (
        Input(),
        ScriptedModel([call("writer", task="An essay."), "Text.", "Hm.", "It is written."]),
    )
    agent = Agent(model.llm(), [Agent(model.llm(), name="writer").as_tool()], middleware=[check])
    assert (await agent.ask("Go.", validate=not_short)).text == "It is written."
    assert check.seen == ["Go."]


async def test_a_message_that_joins_a_running_turn_is_checked():
    @tool
    async def work(ctx: ToolContext):
        """Work."""
        await live.post("My essay.")

    model = ScriptedModel([call("work"), "Fine."])
    async with await Agent(model.llm(), [work], middleware=[Input()]).attach() as live:
        await live.post("Go.")
        with pytest.raises(Blocked):
            await live.idle()
        await live.post("Well?")
        assert (await live.idle()).text == "Fine."
    assert not any("essay" in each.text for each in model.requests[-1].messages)


@pytest.mark.parametrize(
    ("steps", "output"),
    [
        (["It is SECRET."], None),
        ([Reply(text="It is SECRET.", calls=[call("reveal")])], None),
        ([call("final_result", value=["SECRET"])], list[str]),
        ([call("reveal")], None),
        ([call("transfer_to_other"), "It is SECRET."], None),
    ],
)
async def test_a_withheld_reply_is_neither_streamed_nor_stored(steps, output):
    llm = ScriptedModel(steps).llm()
    agent = Agent(llm, [reveal], middleware=[Output()], handoffs=[Agent(llm, name="other", config={})])
    session, events = await agent.create_session(), []
    with pytest.raises(Blocked):
        async for event in agent.stream("Tell me.", session=session, output=output):
            events.append(event)
    assert "SECRET" not in repr(events) + repr(list(session.view.transcript))
    assert verify_session(session).problems == []


async def test_a_check_gets_the_runs_services():
    class Words(list):
        pass

    class Listed(Guardrail):
        def check_output(self, text, banned: Words):
            if text in banned:
                raise Blocked("Banned.")

    agent = Agent(ScriptedModel(["Hi.", "Hi."]).llm(), middleware=[Listed()])
    assert (await agent.ask("Go.", services={Words: Words(["Bye."])})).text == "Hi."
    with pytest.raises(Blocked):
        await agent.ask("Go.", services={Words: Words(["Hi."])})


async def test_a_check_that_returns_a_verdict_fails_closed():
    class Wrong(Guardrail):
        def check_input(self, text):
            return False

    with pytest.raises(TypeError, match="must raise Blocked"):
        await Agent(ScriptedModel().llm(), middleware=[Wrong()]).ask("Hi.")
