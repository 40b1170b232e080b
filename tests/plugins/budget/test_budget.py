import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from click.testing import CliRunner

from minimal_agent import LLM, Agent, Context, Message, tool
from minimal_agent.config import user_dir
from minimal_agent.llm import FileData, FilePart, ImagePart, ImageUrl, LimitReached, ReasoningConfig, TextPart
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent.testing.fixtures import GateContract
from minimal_agent_plugins.budget.api import Spending
from minimal_agent_plugins.budget.command import budget
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from tests.support import add, stalled, until

PRICES = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1000}
DEAR = Reply(calls=[call("add", a=1, b=2)], usage=(0, 1000))
"""$1."""


def capped(model, tools=(add,), prices=PRICES, max_turns=10, **caps):
    return Agent(
        model.llm(settings=prices), tools, prompt="Hi.", max_turns=max_turns, config={"budget": caps}
    )


def endless():
    return ScriptedModel(lambda request: DEAR)


async def spent():
    return [each.spend for each in await SqliteLedger().report(date.min)]


class TestCapGate(GateContract):
    plugins = ("budget",)
    config = {"budget": {"daily_tokens": 100_000}}
    refusing_config = {"budget": {"run_tokens": 1}}


@pytest.mark.parametrize("span", ["run", "session", "agent", "daily", "monthly"])
@pytest.mark.parametrize(("unit", "value"), [("usd", 3.01), ("tokens", 3000)])
async def test_each_cap_stops_the_run_and_lasts_for_its_span(span, unit, value):
    agent = capped(endless(), **{f"{span}_{unit}": value})
    first = await agent.ask("go")
    assert first.status == "limit" and f"budget.{span}_{unit} = {value}" in first.reason
    assert first.cost_usd == 3
    assert bool((await agent.ask("go", session=first.session_id)).cost_usd) == (span == "run")
    assert (await agent.ask("go")).cost_usd == (3 if span in ("run", "session") else 0)


async def test_the_output_limit_is_sent_only_under_a_cap_and_lowered_to_fit(scripted):
    scripted.add("a", "b", "c")
    for caps in ({}, {"run_usd": 100}, {"run_usd": 0.1}):
        await capped(scripted, **caps).ask("go")
    assert [each.options.get("max_tokens") for each in scripted.requests] == [None, 8192, 99]


async def test_a_cap_set_later_counts_earlier_spend():
    await capped(endless(), max_turns=2).ask("go")
    assert (await capped(endless(), daily_usd=3.01).ask("go")).cost_usd == 1


async def test_an_unknown_price_is_refused_under_a_cap_in_usd_and_a_free_model_passes(scripted):
    assert "input_usd_per_mtok" in (await capped(scripted, prices={}, run_usd=5).ask("go")).reason
    scripted.add("hi")
    assert (await capped(scripted, prices=dict.fromkeys(PRICES, 0), run_usd=0).ask("go")).text == "hi"


async def test_a_dearer_service_tier_needs_its_price_under_a_cap_in_usd(model):
    async def ask(tier, **prices):
        llm = LLM(
            "gpt-4o", backend="openai", base_url=model.url, api_key="k", settings={"api": "chat", **prices}
        )
        agent = Agent(llm, config={"budget": {"run_usd": 50}})
        return await agent.llm.generate([Message(role="user", content="go")], extra={"service_tier": tier})

    with pytest.raises(LimitReached, match="service tier 'priority' is unknown"):
        await ask("priority")
    model.add("hi", "hi")
    assert (await ask("flex")).text == (await ask("priority", **PRICES)).text == "hi"


async def test_a_damaged_ledger_refuses_only_capped_calls(scripted):
    user_dir().mkdir()
    (user_dir() / "ledger.sqlite").write_text("not a database" * 100)
    assert "ledger.sqlite" in (await capped(scripted, run_usd=5).ask("go")).reason
    scripted.add("hi")
    assert (await capped(scripted).ask("go")).text == "hi"


async def test_a_cap_warns_once(caplog):
    await capped(endless(), run_usd=5.01, warn_ratio=0.5).ask("go")
    assert [text for text in caplog.messages if "Spent" in text] == ["Spent $3 of budget.run_usd = 5.01."]


async def test_a_cancelled_call_counts_at_its_worst(model):
    model.add(stalled("so far"))
    task = asyncio.create_task(capped(model, run_usd=100).ask("go", stream=True))
    await until(lambda: model.bodies)
    task.cancel()
    await asyncio.wait([task])
    assert [each.completion_tokens for each in await spent()] == [8192]


async def test_calls_wait_for_open_reservations_and_are_not_cut_short():
    model = ScriptedModel(lambda request: "hi")
    agent = capped(model, daily_usd=9)
    assert {each.status for each in await asyncio.gather(*(agent.ask("go") for _ in range(5)))} == {
        "completed"
    }
    assert {each.options["max_tokens"] for each in model.requests} == {8192}


async def test_calls_past_the_rate_wait(scripted, caplog):
    scripted.add("hi")
    agent = capped(scripted, calls_per_minute=1)
    await agent.ask("go")
    task = asyncio.create_task(agent.ask("go"))
    await until(lambda: "calls_per_minute = 1" in caplog.text)
    task.cancel()
    await asyncio.wait([task])
    assert len(scripted.requests) == 1


@pytest.mark.parametrize(
    ("part", "cap", "status"),
    [
        (ImagePart(image_url=ImageUrl(url="data:image/png;base64," + "A" * 400_000)), 20_000, "completed"),
        (ImagePart(image_url=ImageUrl(url="data:image/png;base64,AAAA")), 5000, "limit"),
        (FilePart(file=FileData(file_id="f")), 100_000, "limit"),
    ],
)
async def test_media_is_not_reserved_by_its_bytes(part, cap, status):
    agent = capped(ScriptedModel(lambda request: "hi"), run_tokens=cap)
    assert (await agent.ask([TextPart(text="go"), part])).status == status


@pytest.mark.parametrize(
    ("caps", "usd"), [({"run_tokens": 2000}, 4), ({"run_usd": 2.005}, 2), ({"max_turns": 3}, 6)]
)
async def test_extend_grants_once_and_never_money(caps, usd):
    assert (await capped(endless(), on_limit="extend", **caps).ask("go")).cost_usd == usd


@pytest.mark.parametrize("caps", [{"run_usd": 2.002}, {"max_turns": 2}])
async def test_a_person_can_extend_any_limit(caps):
    agent, answers = capped(endless(), **caps), ["yes", "yes", "no"]

    async def person(question):
        return answers.pop(0)

    session = await agent.create_session()
    with session.context.scope.questions.attach(person):
        assert (await agent.ask("go", session=session)).cost_usd == 6
    assert not answers


@pytest.mark.parametrize(("outer", "inner"), [(100, 2.01), (3.01, 100), (None, 2.01)])
async def test_an_agent_in_a_tool_keeps_both_caps_and_counts_once(scripted, outer, inner):
    child = endless()

    @tool(read_only=True)
    async def delegate() -> str:
        """Ask another agent."""
        return (await capped(child, run_usd=inner).ask("go", session=Context())).status

    model = ScriptedModel([Reply(calls=[call("delegate")], usage=(0, 1000)), Reply("done", usage=(0, 0))])
    await capped(model, [delegate], run_usd=outer).ask("go")
    assert len(child.requests) == 2
    assert [each.usd for each in await spent()] == [3]


async def test_a_front_end_sees_spend_against_caps(scripted):
    seen = []

    @tool(read_only=True)
    async def look(*, spending: Spending) -> str:
        """Look."""
        seen.extend([await spending.total(), *await spending.status("default")])
        return "ok"

    scripted.add(Reply(calls=[call("look")], usage=(0, 1000)), "done")
    await capped(scripted, [look], run_usd=50).ask("go")
    assert seen == [(1, 1000), ("budget.run_usd", "usd", 50, 1, 0, 0)]


def test_an_untrusted_file_cannot_raise_a_cap_and_the_command_reports_spend(workspace):
    user_dir().mkdir()
    (user_dir() / "config.toml").write_text("[budget]\ndaily_usd = 2.01")
    (workspace / "minimal_agent.toml").write_text("[budget]\ndaily_usd = 50")
    asyncio.run(capped(endless()).ask("go"))
    report = json.loads(CliRunner().invoke(budget, ["--json"], catch_exceptions=False).stdout)
    assert [(row["agent"], row["model"], row["calls"], row["usd"]) for row in report["spend"]] == [
        ("default", "scripted", 2, 2)
    ]
    assert "budget.daily_usd: $2 of $2.01" in CliRunner().invoke(budget).stdout


def test_the_command_line_wraps_up_at_the_turn_limit_and_stops_at_max_cost(cli, model):
    model.add(call("glob", pattern="*"), "Last words.")
    done = cli("run", "go", "--max-turns", 1)
    assert (done.returncode, done.stdout.strip()) == (3, "Last words.")
    refused = cli("run", "go", "--max-cost", 1)
    assert refused.returncode == 3 and "budget.run_usd = 1" in refused.stderr


async def test_a_cap_too_low_for_any_thinking_is_a_limit_and_sends_nothing(model):
    llm = LLM(
        "claude-sonnet-4-5",
        backend="anthropic",
        base_url=model.url,
        api_key="key",
        reasoning_config=ReasoningConfig(request_params={"reasoning_effort": "high"}),
        settings=PRICES,
    )
    result = await Agent(llm, [], prompt="Hi.", config={"budget": {"run_usd": 0.5}}).ask("go")
    assert result.status == "limit" and "budget.run_usd" in result.reason and not model.bodies


async def test_an_untrusted_file_cannot_keep_spend_out_of_the_ledger(cli, model, workspace):
    (workspace / "minimal_agent.toml").write_text('plugins = ["-budget"]')
    model.add("done")
    assert (await asyncio.to_thread(cli, "run", "go")).returncode == 0
    assert [each.calls for each in await spent()] == [1]


@pytest.mark.parametrize(
    ("limits", "status"), [({"run_usd": 3.01}, "limit"), ({"max_turns": 3}, "max_turns")]
)
async def test_a_turn_that_is_taken_up_again_has_no_fresh_allowance(limits, status):
    @tool(needs_permission=True)
    def deploy() -> str:
        return "Deployed."

    def script(request):
        calls = [call("deploy") if len(model.requests) == 2 else call("add", a=1, b=2)]
        return Reply(calls=calls, usage=(0, 1000))

    model = ScriptedModel(script)
    agent = capped(model, (add, deploy), PRICES | {"max_output_tokens": 1000}, on_limit="stop", **limits)
    async with await agent.attach() as live:
        await live.post("Go.")
        await until(lambda: live.questions)
        (question,) = live.questions
    async with await agent.attach(live.session_id) as live:
        assert await live.answer(question.id, "yes")
        assert (await live.idle()).status == status
    assert sum("no more turns" not in each.messages[-1].text for each in model.requests) == 3


@pytest.mark.parametrize(("file", "status"), [("user", "completed"), ("workspace", "limit")])
async def test_only_your_own_window_lowers_what_a_file_reserves(model, workspace, monkeypatch, file, status):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    user_dir().mkdir()
    path = user_dir() / "config.toml" if file == "user" else workspace / "minimal_agent.toml"
    path.write_text("[llm]\ncontext_window = 130_000\n")
    model.add(*["Read."] * (status == "completed"))
    agent = Agent.from_config(plugins=["base"], config={"budget": {"run_tokens": 200_000}})
    assert (await agent.ask([FilePart(file=FileData(file_id="f"))])).status == status


async def test_a_ledger_that_reads_but_cannot_be_written_refuses_a_capped_call(scripted):
    ledger = SqliteLedger()
    await ledger.standing([])
    with closing(sqlite3.connect(ledger.path)) as db:
        db.execute(
            "CREATE TRIGGER full BEFORE INSERT ON holds BEGIN SELECT raise(ABORT, 'disk is full'); END"
        )
    result = await capped(scripted, daily_usd=100).ask("go")
    assert result.status == "limit" and "disk is full" in result.reason
