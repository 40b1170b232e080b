import json
import os
import subprocess
import sys

import pytest

from minimal_agent import LLM, Agent, Context, Message, Role, SessionManager, tool
from minimal_agent.audit import verify_session
from minimal_agent.context import Placement
from minimal_agent.llm import BadRequestError, ContextOverflowError
from minimal_agent.session import before_run
from minimal_agent.testing import ModelServer, Raw, Reply, call
from minimal_agent_plugins.compaction.api import SummaryError, TooBigError, compact, context_use
from minimal_agent_plugins.replay.api import assert_replays, replay

OPENAI = "This model's maximum context length is {} tokens. However, your messages resulted in 99999 tokens."


@tool(read_only=True)
async def step(n: int) -> str:
    """Do one step."""
    return f"result {n} " + "data " * 120


def refusal(text):
    return Raw(json.dumps({"error": {"message": text}}).encode(), status=400)


class Worker(ModelServer):
    """Enforces its window, at 3 bytes a token, and calls `step` until it has done `steps`."""

    def __init__(self, steps, window=5000, says=OPENAI, summary="NOTES"):
        super().__init__(self.play)
        self.steps, self.window, self.says, self.summary = steps, window, says, summary
        self.turns, self.sides, self.overflows, self.done = [], [], 0, 0

    def play(self, request):
        text = json.dumps(request["messages"])
        usage = len(self.bodies[-1]) // 3, 5
        if usage[0] > self.window:
            self.overflows += 1
            return refusal(self.says.format(self.window))
        if "You keep the notes" in text:
            self.sides.append(text)
            answer = self.summary(text) if callable(self.summary) else self.summary
            return Reply(answer, usage=usage) if isinstance(answer, str) else answer
        self.turns.append(text)
        if self.done >= self.steps or request.get("tool_choice") == "none":
            return Reply("finished", usage=usage)
        self.done += 1
        return Reply(calls=[call("step", n=self.done)], usage=usage)

    def agent(self, known=True, tools=(step,), **options):
        llm = self.llm(settings={"context_window": self.window} if known else None, max_retries=0)
        return Agent(llm, tools, plugins=["compaction"], prompt="Work.", max_turns=9999, **options)


def folder(session_id):
    return f".minimal_agent/sessions/{session_id}"


PROGRAM = """
import asyncio, sys
from minimal_agent import LLM, Agent
from tests.plugins.compaction.test_compaction import step
llm = LLM("scripted", settings={"context_window": 16000}, backend="localhost", base_url=sys.argv[1])
agent = Agent(llm, [step], plugins=["compaction"], prompt="Work.", max_turns=9999)
asyncio.run(agent.ask("THE TASK"))
"""


async def test_2000_steps_fit_16000_tokens_and_a_kill_costs_no_summary(workspace, pytestconfig):
    class Killer(Worker):
        killed_at = None

        def play(self, request):
            if len(self.sides) == 3 and not self.killed_at and "tools" in request:
                self.killed_at = len(self.bodies)
                child.kill()
                child.wait()
            return super().play(request)

    with Killer(2000, 16000) as model:
        env = {**os.environ, "PYTHONPATH": str(pytestconfig.rootpath)}
        child = subprocess.Popen([sys.executable, "-c", PROGRAM, model.url], env=env)
        assert child.wait() == -9
        (session,) = workspace.glob(".minimal_agent/sessions/*/messages.jsonl")
        result = await model.agent().ask(None, session=session.parent.name)
    assert (result.text, model.done, model.overflows) == ("finished", 2000, 0)
    assert model.bodies[model.killed_at] == model.bodies[model.killed_at - 1]
    assert all("THE TASK" in turn for turn in model.turns)
    extended = sum(new.startswith(old[:-1]) for old, new in zip(model.turns, model.turns[1:], strict=False))
    assert extended > 1880 and len(model.sides) < 80
    assert not verify_session(session.parent).problems


class Shouting(Context):
    def project(self):
        return [m.model_copy(update={"content": m.text.upper()}) for m in super().project()]


class Source:
    def __init__(self, placement):
        self.name, self.placement = placement.value, placement

    async def gather(self, session):
        return f"{self.name}-text"


@pytest.mark.parametrize("context_cls", [Context, Shouting])
async def test_each_task_and_injected_text_stay_in_view_and_the_session_replays(context_cls):
    with Worker(40) as model:
        sources = [Source(Placement.RUN), Source(Placement.CALL)]
        agent = model.agent(context_cls=context_cls, context_sources=sources)
        first = await agent.ask("TASK ONE")
        model.steps, start = 100, len(model.turns)
        await agent.ask("TASK TWO", session=first.session_id)
    assert len(model.sides) > 1 and "NOTES" in model.sides[-1] and not model.overflows
    for wanted in ("TASK ONE", "TASK TWO", "run-text", "call-text"):
        assert all(turn.count(wanted) == 1 for turn in model.turns[start:])
    assert_replays(agent, folder(first.session_id))


@pytest.mark.parametrize(
    "says",
    [
        OPENAI,
        "context_length_exceeded",
        "prompt is too long: 99999 tokens > {} maximum",
        "exceed_context_size_error: request (99999 tokens) exceeds the available context size ({} tokens)",
        "The input token count (99999) exceeds the maximum number of tokens allowed ({}).",
    ],
)
async def test_an_unknown_window_is_learned_from_the_overflow(says):
    with Worker(45, says=says) as model:
        agent = model.agent(known=False)
        session = await agent.create_session()
        assert (await agent.ask("go", session=session)).text == "finished"
    window = (await context_use(agent, session)).window
    assert model.overflows == 1 and (window == 5000 if "{}" in says else 3000 < window < 5000)
    assert_replays(agent, session.session_dir)


async def test_a_server_that_always_overflows_is_given_up_on_and_a_bad_limit_is_no_overflow():
    with Worker(10) as model:
        agent = model.agent()
        first = await agent.ask("go")
        model.says, model.window = "max_tokens is too large for the maximum context length", 0
        with pytest.raises(BadRequestError):
            await agent.ask("more", session=first.session_id)
        assert model.overflows == 1
        model.says = "context_length_exceeded"
        with pytest.raises((ContextOverflowError, SummaryError)):
            await agent.ask("more", session=first.session_id)
        assert sum("tools" in request for request in model.requests[12:]) <= 9
        model.window = 5000
        assert (await agent.ask("again", session=first.session_id)).text == "finished"


@pytest.mark.parametrize("failure", [refusal("broken summariser"), " "])
async def test_a_failing_summariser_loses_nothing(failure):
    with Worker(70, summary=failure) as model:
        agent = model.agent()
        session = await agent.create_session()
        with pytest.raises(SummaryError):
            await agent.ask("go", session=session)
        assert len(model.sides) <= 4 and "result 1 " in model.turns[-1]
        assert (await context_use(agent, session)).summary == ""
        model.summary = "NOTES"
        assert (await agent.ask(None, session=session)).text == "finished"
    assert_replays(agent, session.session_dir)


async def test_a_summary_request_that_overflows_is_split():
    with Worker(50, summary=lambda text: refusal("prompt is too long") if len(text) > 2500 else "N") as model:
        assert (await model.agent().ask("go")).text == "finished"
    answered = "".join(text for text in model.sides if len(text) <= 2500)
    assert len(model.sides[0]) > 2500 and all(f"result {n} " in answered for n in range(1, 15))


@pytest.mark.parametrize("known", [True, False])
async def test_a_message_too_big_is_refused_and_the_next_one_works(known):
    with Worker(0) as model:
        agent = model.agent(known)
        session = await agent.create_session()
        with pytest.raises(TooBigError, match=r"message is too big.*5,000"):
            await agent.ask("word " * 20_000, session=session)
        assert (await agent.ask("hello", session=session.session_id)).text == "finished"
    assert "hello" in model.turns[0] and model.overflows == (not known)


async def test_prompt_tokens_far_below_the_estimate_warn_once(model, caplog):
    model.add(*[Reply("ok", usage=(2048, 1))] * 2)
    agent = Agent(model.llm(), plugins=["compaction"])
    session = await agent.create_session()
    for _ in range(2):
        await agent.ask("word " * 8000, session=session)
    assert caplog.text.count("cutting the prompt") == 1
    assert (await context_use(agent, session)).tokens > 20_000


@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_to_a_prompt_that_ollama_cut_is_dropped(stream, caplog):
    def cutting(request):
        tokens = len(str(request["messages"])) // 4
        return Reply("whole", usage=(tokens, 1)) if tokens <= 4096 else Reply("guessed", usage=(2050, 1))

    with ModelServer(cutting) as server:
        agent = Agent(LLM("m", backend="ollama", base_url=server.url), plugins=["compaction"])
        session = await agent.create_session()
        for _ in range(6):
            assert (await agent.ask("word " * 800, session=session, stream=stream)).text == "whole"
        assert "OLLAMA_CONTEXT_LENGTH" in caplog.text
        assert "guessed" not in str(session.view.transcript)
        with pytest.raises(TooBigError):
            await agent.ask("word " * 8000)


async def test_a_turn_that_fills_the_window_is_wrapped_up():
    with Worker(50) as model:
        agent = model.agent()
        result = await agent.ask("word " * 2560)
    assert (result.status, result.text, model.overflows) == ("limit", "finished", 0)
    assert "llm.context_window = 5000" in result.reason
    assert_replays(agent, folder(result.session_id))


async def test_window_drops_old_steps_with_no_call_and_keeps_skills():
    class Loader(Worker):
        def play(self, request):
            return call("skill") if len(self.bodies) == 1 else super().play(request)

    with Loader(80) as model:
        tools = [step, tool(name="skill")(lambda: "RULES " * 100)]
        await model.agent(tools=tools, config={"projections": ["window"]}).ask("THE TASK")
    assert not model.sides and not model.overflows and "result 1 " not in model.turns[-1]
    assert all("THE TASK" in turn and "RULES " * 100 in turn for turn in model.turns)


async def test_a_reopened_session_counts_what_its_sources_add_to_the_prompt(model):
    class Guide:
        name, placement = "guide", Placement.SESSION

        async def gather(self, session):
            return "word " * 2000

    model.add("ok")
    agent = Agent(model.llm(), plugins=["compaction"], context_sources=[Guide()])
    session = await agent.create_session()
    await agent.ask("hi", session=session)
    before = await context_use(agent, session)
    await session.aclose()
    after = await context_use(agent, await agent.load_session(session.session_id))
    assert after.tokens == before.tokens > 2000


async def test_compacting_between_runs_is_billed_replays_and_rewinds():
    with Worker(8) as model:
        agent = model.agent()
        session = await agent.load_session((await agent.ask("go")).session_id)
        before, spent, point = await context_use(agent, session), session.usage, session.history.position
        after = await compact(agent, session)
        assert after.summary == "NOTES" and after.tokens < before.tokens / 3 and len(model.turns) == 9
        assert session.usage.total_tokens > spent.total_tokens
        await agent.ask("next", session=session)
        assert "NOTES" in model.turns[-1] and "result 1 " not in model.turns[-1]
        async with session.history.exclusive():
            session.history.rewind(point)
        await agent.ask("other", session=session)
        assert "NOTES" not in model.turns[-1] and "result 1 " in model.turns[-1]
    assert (await replay(agent, session.session_dir)).ok


async def test_a_compaction_asked_for_during_a_run_comes_before_the_next_call():
    @tool(name="step")
    async def asking(n: int) -> str:
        if n == 3:
            assert await compact(agent, session) is None
        return f"result {n}."

    with Worker(3) as model:
        agent = model.agent(tools=[asking])
        session = await agent.create_session()
        await agent.ask("go", session=session)
    assert (
        "NOTES" in model.turns[-1] and "result 3." in model.turns[-1] and "result 2." not in model.turns[-1]
    )
    assert_replays(agent, session.session_dir)


async def test_a_fork_of_a_rewound_session_keeps_its_summary_in_place():
    with Worker(5) as model:
        agent = model.agent()
        session = await agent.create_session()
        await agent.ask("abandoned", session=session)
        async with session.history.exclusive():
            session.history.rewind(before_run(session.history, 1))
        model.steps = 60
        await agent.ask("go", session=session)
        fork = SessionManager().fork_session(session.view)
        for each in (session, fork):
            await agent.ask("next", session=each)
    assert "NOTES" in model.turns[-1] and model.turns[-1] == model.turns[-2]


async def test_new_results_that_together_outgrow_the_window_are_shortened():
    class Wide(Worker):
        def play(self, request):
            wide = Reply(calls=[call("step", n=n) for n in range(20)])
            return wide if len(self.bodies) == 1 else super().play(request)

    with Wide(0, window=6000) as model:
        big = tool(name="step")(lambda n: f"result {n} " + "data " * 300)
        assert (await model.agent(tools=[big]).ask("go")).status == "completed"
    assert "result 19 " in model.turns[-1] and "left out" in model.turns[-1]


@pytest.mark.real_model
@pytest.mark.timeout(1800)
async def test_a_real_model_summarises_and_goes_on():
    llm = LLM("HuggingFaceTB/SmolLM2-360M-Instruct", backend="local", settings={"context_window": 1024})
    agent = Agent(llm, plugins=["compaction"], prompt="Answer in one short sentence.")
    async with await agent.create_session() as session:
        for day in range(1, 21):
            text = f"On day {day} of our trip through Portugal we walked {day + 5} km along the coast. " * 2
            session.context.add(Message(role=Role.USER, content=text))
            session.context.add(Message(role=Role.ASSISTANT, content="That sounds like a good day."))
        result = await agent.ask("Which country was our trip in?", session=session)
        use = await context_use(agent, session)
    assert use.summary and use.tokens < 1024 and "portugal" in result.text.lower()
    assert_replays(agent, session.session_dir)
