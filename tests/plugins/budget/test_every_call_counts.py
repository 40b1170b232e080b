"""The paths by which a model call could miss a cap or the ledger."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date

import pytest
from pydantic import BaseModel

from minimal_agent import LLM, Agent, Context, tool
from minimal_agent.config import Config, user_dir
from minimal_agent.llm import LimitReached, ServerError
from minimal_agent.session import Tasks
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.budget.api import Spending
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from tests.support import stalled, user

CAP = 20_000
EACH = 4000
SHORT = {"max_output_tokens": 3900}
HELLO = [user("Hello.")]


def talker():
    """Each reply bills `EACH` tokens."""
    return ScriptedModel(lambda request: Reply('{"word": "hi"}', usage=(100, min(3900, limit_of(request)))))


def limit_of(request):
    return request.options.get("max_tokens") or 3900


def billed(model):
    return sum(100 + min(3900, limit_of(request)) for request in model.requests)


async def in_ledger():
    return sum(each.spend.amount.tokens for each in await SqliteLedger().report(date.min))


def own_settings(text):
    user_dir().mkdir(exist_ok=True)
    (user_dir() / "config.toml").write_text(text)


def lead(work, **caps):
    """An agent that calls `work` once, and whose own calls are free."""
    script = [Reply(calls=[call("work")], usage=(0, 0)), Reply("Done.", usage=(0, 0))]
    tools = [tool(name="work", description="Work.", read_only=True)(work)]
    return Agent(ScriptedModel(script).llm(settings=SHORT), tools, prompt="Hi.", config={"budget": caps})


async def generate(llm):
    with suppress(LimitReached):
        await llm.generate(HELLO)


async def stream(llm):
    with suppress(LimitReached):
        async for _ in llm.stream(HELLO):
            pass


class Word(BaseModel):
    word: str


async def structured(llm):
    with suppress(LimitReached):
        await llm.generate_structured(HELLO, schema=Word)


async def ask(llm):
    await Agent(llm, prompt="Hi.").ask("Go.")


async def ask_with_own_settings(llm):
    await Agent(llm, prompt="Hi.", name="other", config={"budget": {"run_tokens": 10 * CAP}}).ask("Go.")


async def ask_unrecorded(llm):
    await Agent(llm, prompt="Hi.").ask("Go.", session=Context())


async def ask_through_a_third(llm):
    async def work() -> str:
        await ask(llm)
        return "ok"

    await lead(work).ask("Go.")


async def attach(llm):
    async with await Agent(llm, prompt="Hi.").attach(interactive=False) as live:
        await live.post("Go.")
        await live.idle()


@pytest.mark.parametrize("way", [ask, ask_with_own_settings, ask_through_a_third, attach])
async def test_agents_asked_in_a_tool_are_under_the_runs_cap_and_in_its_usage(way):
    model = talker()

    async def work() -> str:
        for _ in range(8):
            await way(model.llm(settings=SHORT))
        return "ok"

    agent = lead(work, run_tokens=CAP)
    session = await agent.create_session()
    result = await agent.ask("Go.", session=session)
    assert CAP - EACH < billed(model) <= CAP
    assert result.usage.total_tokens == session.usage.total_tokens == await in_ledger() == billed(model)


@pytest.mark.parametrize("way", [generate, ask, ask_unrecorded])
async def test_so_are_calls_that_a_sync_tool_makes_through_asyncio_run(way):
    model = talker()

    def work() -> str:
        for _ in range(8):
            asyncio.run(way(model.llm(settings=SHORT)))
        return "ok"

    result = await lead(work, run_tokens=CAP).ask("Go.")
    assert CAP - EACH < billed(model) <= CAP
    assert result.usage.total_tokens == await in_ledger() == billed(model)


@pytest.mark.parametrize("of_the_session", [False, True])
@pytest.mark.parametrize("way", [generate, ask])
async def test_a_task_that_outlives_its_run_stays_under_that_runs_cap(way, of_the_session):
    model, ended, tasks = talker(), asyncio.Event(), []

    async def later():
        await ended.wait()
        for _ in range(8):
            await way(model.llm(settings=SHORT))

    async def work(*, background: Tasks) -> str:
        start = background.spawn if of_the_session else asyncio.create_task
        tasks.append(start(later(), name="later"))
        return "Started."

    agent = lead(work, run_tokens=CAP)
    result = await agent.ask("Go.", session=await agent.create_session())
    ended.set()
    await tasks[0]
    assert CAP - EACH < billed(model) <= CAP
    assert (await agent.load_session(result.session_id)).usage.total_tokens == billed(model)
    assert await in_ledger() == billed(model)


async def test_an_agent_asked_in_a_tool_keeps_its_own_session_name_and_caps():
    model = talker()
    caps = {"budget": {"session_tokens": 2 * EACH + 200}}
    other = Agent(model.llm(settings=SHORT), prompt="Hi.", name="other", config=caps)
    session = await other.create_session()

    async def work() -> str:
        return " ".join([(await other.ask("Go.", session=session)).status for _ in range(3)])

    result = await lead(work).ask("Go.")
    assert result.usage.total_tokens == session.usage.total_tokens == billed(model) == 2 * EACH
    assert (await (await session.provide(Spending)).total()).tokens == 2 * EACH
    report = await SqliteLedger().report(date.min)
    assert {each.agent: each.spend.amount.tokens for each in report} == {"default": 0, "other": 2 * EACH}


async def test_the_callers_person_can_extend_a_cap_that_both_agents_have():
    own_settings(f"[budget]\ndaily_tokens = {2 * EACH + 50}")
    model, asked = talker(), []

    async def work() -> str:
        for _ in range(3):
            await ask(model.llm(settings=SHORT))
        return "ok"

    async def person(question):
        asked.append(question.text)
        return "yes"

    agent = lead(work)
    session = await agent.create_session()
    with session.context.scope.questions.attach(person):
        await agent.ask("Go.", session=session)
    assert (len(asked), billed(model)) == (1, 3 * EACH)


@pytest.mark.parametrize("way", [generate, stream, structured])
async def test_a_bare_llm_is_under_the_users_caps_and_in_the_ledger(way):
    own_settings(f"[budget]\ndaily_tokens = {CAP}")
    model = talker()
    for _ in range(8):
        await way(model.llm(settings=SHORT))
    assert CAP - EACH < billed(model) <= CAP and await in_ledger() == billed(model)


@pytest.mark.parametrize("where", ["the user's file", "the agent"])
async def test_a_thread_pool_in_a_tool_is_under_the_daily_cap(where, monkeypatch):
    # The run's own reservation is then still in the ledger when its tool begins.
    monkeypatch.setattr("minimal_agent_plugins.budget.tally.BATCH_SECONDS", 3600)
    caps = {"daily_tokens": CAP} if where == "the agent" else {}
    own_settings("" if caps else f"[budget]\ndaily_tokens = {CAP}")
    model = talker()
    llm = model.llm(settings=SHORT)
    owner = Agent(llm, config={"budget": caps}) if caps else None

    async def work() -> str:
        with ThreadPoolExecutor(8) as pool:  # it blocks the run's loop, too
            list(pool.map(lambda _: asyncio.run(generate(llm)), range(20)))
        return "ok"

    await lead(work).ask("Go.")
    assert CAP - EACH < billed(model) <= CAP and await in_ledger() == billed(model)
    del owner


async def test_each_agent_that_shares_an_llm_caps_its_direct_calls_but_not_the_others_runs():
    model = talker()
    llm = model.llm(settings=SHORT)
    free, strict = Agent(llm), Agent(llm, name="strict", config={"budget": {"agent_tokens": EACH + 20}})
    await llm.generate(HELLO)
    with pytest.raises(LimitReached, match=r"budget\.agent_tokens"):
        await llm.generate(HELLO)
    assert (await strict.ask("Go.")).status == "limit"
    assert (await free.ask("Go.")).status == "completed"
    assert await in_ledger() == 2 * EACH


async def test_an_llm_from_a_config_has_that_configs_caps(model, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    llm = LLM.from_config(Config.load(overrides={"budget": {"run_tokens": 10}}))
    with pytest.raises(LimitReached, match=r"budget\.run_tokens"):
        await llm.generate(HELLO)


async def test_a_bare_llms_fallback_is_counted_under_its_own_name():
    def down(request):
        raise ServerError("down")

    llm = ScriptedModel(down).llm(max_retries=0, fallbacks=[talker().llm("spare")])
    await llm.generate(HELLO)
    assert [(each.model, each.spend.calls) for each in await SqliteLedger().report(date.min)] == [
        ("spare", 1)
    ]


PROGRAM = """
import asyncio, os
from minimal_agent import LLM, Agent, Message, Role, tool

llm, hello = LLM.from_config(), [Message(role=Role.USER, content="Hello.")]

@tool(read_only=True)
async def die() -> str:
    "Die."
    os._exit(0)

async def after_a_bare_call():
    await llm.generate(hello)
    os._exit(0)

async def in_a_tool():
    from minimal_agent import Context
    await Agent(llm, [die]).ask("Go.", session=Context())

async def out_of_a_stream():
    async for _ in llm.stream(hello):
        break

async def in_a_stream():
    async for _ in llm.stream(hello):
        os._exit(0)

asyncio.run({}())
"""


@pytest.mark.parametrize("how", ["after_a_bare_call", "in_a_tool", "out_of_a_stream"])
def test_a_process_that_ends_right_after_an_uncapped_call_leaves_it_in_the_ledger(model, how):
    model.add(stalled("So far") if how == "out_of_a_stream" else call("die"))
    command = [sys.executable, "-c", PROGRAM.format(how)]
    done = subprocess.run(command, env=os.environ | model.env, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    assert [each.spend.calls for each in asyncio.run(SqliteLedger().report(date.min))] == [1]


def test_a_capped_call_that_died_with_its_process_is_named_as_unconfirmed(cli, model):
    own_settings(f"[budget]\ndaily_tokens = {CAP}")
    model.add(stalled("So far"))
    command = [sys.executable, "-c", PROGRAM.format("in_a_stream")]
    subprocess.run(command, env=os.environ | model.env, check=True, timeout=100)
    report = json.loads(cli("budget", "--json").stdout)
    assert [(row["model"], row["unconfirmed"]) for row in report["spend"]] == [("scripted", True)]
    assert report["caps"][0]["unconfirmed"] == report["caps"][0]["spent"] > 8192


def test_the_command_line_reports_what_an_agent_in_a_tool_spent(cli, model, site):
    site.install(
        "helper",
        """
        from minimal_agent import LLM, Agent, hookimpl, tool

        @tool(read_only=True)
        async def consult() -> str:
            "Ask another agent."
            return (await Agent(LLM.from_config()).ask("Well?")).text

        @hookimpl
        def register_tools():
            return [consult]
        """,
    )
    model.add(call("consult"), Reply("Yes.", usage=(900, 100)), "Done.")
    done = cli("run", "go", "--json")
    assert json.loads(done.stdout)["usage"]["total_tokens"] == 1030


async def test_a_slow_call_with_no_cap_counts_once_even_if_its_process_is_killed(model):
    release = threading.Event()
    model.add(stalled("Half", release))
    command = [sys.executable, "-m", "minimal_agent", "run", "Hello."]
    with subprocess.Popen(command, env=os.environ | model.env) as process:
        async with asyncio.timeout(60):
            while not (await SqliteLedger().standing(["agent:default"]))["agent:default"].reserved.tokens:
                await asyncio.sleep(0.05)
        process.kill()
    release.set()
    (entry,) = await SqliteLedger().report(date.min)
    assert entry.model.endswith("(unconfirmed)") and entry.spend.prompt_tokens > 100

    model.add(lambda request: time.sleep(0.5) or Reply("Whole.", usage=(7, 3)))
    await Agent(model.llm()).ask("Hello.")
    standing = (await SqliteLedger().standing(["agent:default"]))["agent:default"]
    assert (standing.spent.tokens, standing.reserved.tokens) == (entry.spend.prompt_tokens + 10, 0)
