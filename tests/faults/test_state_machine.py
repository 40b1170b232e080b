"""A live session against a model of it that is a few lists."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from minimal_agent import Agent, Role, SessionManager, tool
from minimal_agent.audit import verify_session
from minimal_agent.session import past_runs
from minimal_agent.testing import ScriptedModel, call
from tests.support import texts, until


def reply(request):
    last = request.messages[-1]
    if last.role is Role.USER and "pay" in last.text:
        return call("pay", label=last.text.split()[-1])
    return "ok"


class Model:
    def __init__(self):
        self.said, self.queue, self.paid = [], [], []
        self.asking = None
        self.turns = []
        """What had been said before each turn, over all branches."""

    def post(self, text, origin, wake):
        self.queue.append((text, origin, wake))
        self.go_on()

    def go_on(self):
        while not self.asking and (waking := [item for item in self.queue if item[2]]):
            self.turns.append(self.said.copy())
            self.take([*(item for item in self.queue if not item[2]), waking[0]])

    def take(self, items):
        self.queue = [item for item in self.queue if item not in items]
        self.said += [text for text, _, _ in items]
        self.asking = items[-1][0] if items and "pay" in items[-1][0] else None
        self.said.append("call" if self.asking else "ok")

    def answer(self, yes):
        self.paid += [self.asking] * yes
        self.said.append("paid" if yes else "unpaid")
        joining = []
        for item in (item for item in self.queue if item[2]):
            if item[1] != "user":
                break
            joining.append(item)
        self.take(joining)
        self.go_on()

    def cancel(self):
        self.said += ["unpaid"] * bool(self.asking)
        self.asking = None


def brief(message):
    if message.role is Role.TOOL:
        return "paid" if message.text == "paid" else "unpaid"
    return "call" if message.tool_calls else message.text.split()[-1]


class Sessions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model, self.paid, self.posted = Model(), [], []
        self.runner, self.folder = asyncio.Runner(), Path(tempfile.mkdtemp(dir="."))
        self.wait, self.script = self.runner.run, ScriptedModel(reply)
        self.attach(self.folder / "0", None)

    def attach(self, base_dir, session_id):
        @tool(needs_permission=True)
        async def pay(label: str) -> str:
            self.paid.append(label)
            return "paid"

        self.manager = SessionManager(base_dir=base_dir)
        agent = Agent(self.script.llm(), [pay], session_manager=self.manager, max_turns=100)
        self.live = self.wait(agent.attach(session_id))

    @rule(kind=st.sampled_from(["pay", "say"]), origin=st.sampled_from(["user", "hook"]), wake=st.booleans())
    def post(self, kind, origin, wake):
        text = f"{kind}{len(self.posted)}"
        self.posted.append(text)
        self.wait(self.live.post(text, origin=origin, wake=wake, id=text))
        self.model.post(text, origin, wake)

    @precondition(lambda self: not self.model.asking)
    @rule()
    def start_a_payment(self):
        self.post("pay", "user", True)

    @precondition(lambda self: self.posted)
    @rule(data=st.data())
    def post_again(self, data):
        text = data.draw(st.sampled_from(self.posted))
        self.wait(self.live.post(text, id=text))

    @precondition(lambda self: self.posted)
    @rule(data=st.data())
    def cancel_message(self, data):
        text, before = data.draw(st.sampled_from(self.posted)), self.model.queue
        self.model.queue = [item for item in before if item[0] != text]
        assert self.wait(self.live.cancel_message(text)) == (self.model.queue != before)

    @rule()
    def cancel(self):
        assert self.wait(self.live.cancel()) == bool(self.model.asking)
        self.model.cancel()
        self.model.go_on()

    @precondition(lambda self: self.model.asking)
    @rule(yes=st.booleans(), restart=st.booleans())
    def answer(self, yes, restart):
        [question] = self.live.questions
        if restart:
            self.crash()
        assert self.wait(self.live.answer(question.id, "yes" if yes else "no"))
        self.model.answer(yes)

    @rule()
    def crash(self):
        """Only what is on disk now goes on."""
        copy = self.folder / str(int(self.manager.base_dir.name) + 1)
        shutil.copytree(self.manager.base_dir, copy)
        self.wait(self.live.aclose())
        self.attach(copy, self.live.session_id)

    @precondition(lambda self: self.model.asking)
    @rule()
    def crash_and_cancel_at_once(self):
        self.crash()
        self.cancel()

    @precondition(lambda self: self.model.turns)
    @rule(data=st.data())
    def rewind(self, data):
        turn = data.draw(st.integers(0, len(self.model.turns) - 1))
        self.wait(
            self.live.rewind(
                to_run=[r for r in past_runs(self.live.session.history) if r.prompt][turn].number
            )
        )
        self.model.cancel()
        self.model.said = self.model.turns[turn].copy()
        self.model.go_on()

    @precondition(lambda self: not self.model.asking)
    @rule()
    def fork(self):
        """The fork goes on, with the live branch and an empty inbox."""
        history = self.live.session.history
        runs = [run for run in past_runs(history) if run.prompt]
        fork = self.manager.fork_session(self.live.session.view)
        self.wait(self.live.aclose())
        self.attach(self.manager.base_dir, fork)
        self.model.turns = [turn for turn, run in zip(self.model.turns, runs, strict=True) if run.live]
        self.model.queue, self.posted = [], []

    @invariant()
    def agrees_with_the_model(self):
        live, model = self.live, self.model
        self.wait(until(lambda: not live.busy or live.questions))
        snapshot = live.snapshot()
        assert [brief(message) for message in snapshot.messages] == model.said
        assert self.manager.read_messages(live.session_id) == snapshot.messages
        assert [item.id for item in snapshot.queue] == [text for text, _, _ in model.queue]
        assert (len(snapshot.questions), self.paid) == (bool(model.asking), model.paid)

    def teardown(self):
        with self.runner:
            self.wait(self.live.aclose())
        self.script.assert_done()
        assert verify_session(self.live.session).problems == []


TestSessions = Sessions.TestCase
TestSessions.settings = settings(max_examples=20, stateful_step_count=25)


@pytest.mark.parametrize("ticks", [0, 1, 3])
async def test_cancelling_just_after_posting_stops_that_turn(ticks):
    paid = []

    @tool(needs_permission=True)
    async def pay(label: str) -> None:
        paid.append(label)

    async with await Agent(ScriptedModel(reply).llm(), [pay]).attach() as live:
        await live.post("pay")
        for _ in range(ticks):
            await asyncio.sleep(0)
        assert await live.cancel()
        await until(lambda: not live.busy or live.questions)
        assert not live.questions
        await live.post("hello")
        await live.idle()
    assert (texts(live.session.context.store)[-2:], paid) == (["hello", "ok"], [])
