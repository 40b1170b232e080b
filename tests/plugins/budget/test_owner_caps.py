import asyncio
import json

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, ConfigError, Context, ToolContext, tool
from minimal_agent.cli import main, run_slash
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.budget.api import Amount, Caps, owner_spend
from minimal_agent_plugins.budget.slash import COMMANDS
from tests.plugins.budget.test_budget import PRICES, capped, endless
from tests.support import add, user

ALIKE = [
    "alice",
    "Alice",
    "alice ",
    "al\xe9",
    "ale\u0301",
    "../alice",
    "alice/day:2030-01-02",
    "%",
    "' OR 1 --",
]


async def ask(agent, owner):
    return await agent.ask("go", owner=owner)


async def two_hundred_owners_keep_their_own_caps():
    """Each call costs a dollar, and some owners run two sessions at once."""
    model = endless()
    agent = capped(model, owner_daily_usd=1.01)
    owners = [*ALIKE, *(f"user {n}" for n in range(200 - len(ALIKE)))]
    askers = [*owners[:20], *owners]
    results = await asyncio.gather(*(ask(agent, owner) for owner in askers))
    assert all("budget.owner_daily_usd = 1.01" in each.reason for each in results)
    paid = [owner for owner, each in zip(askers, results, strict=True) if each.cost_usd]
    assert sorted(paid) == sorted(owners) and len(model.requests) == 200
    for owner in owners:
        spend = await owner_spend(agent, owner)
        assert spend.today.usd == spend.month.usd == spend.total.usd == 1


async def test_two_hundred_owners_at_once_keep_their_own_caps(caplog):
    await two_hundred_owners_keep_their_own_caps()
    assert caplog.text.count("Spent $1 of") == 1


@pytest.mark.parametrize("key", ["daily_usd", "monthly_usd", "daily_tokens", "monthly_tokens"])
async def test_an_owners_cap_binds_them_and_not_the_shared_space(key):
    agent = capped(endless(), max_turns=9, **{f"owner_{key}": 2.01 if "usd" in key else 2000})
    assert f"budget.owner_{key}" in (await ask(agent, "alice")).reason
    assert not (await ask(agent, "alice")).cost_usd
    assert (await ask(agent, "bob")).cost_usd
    assert (await ask(agent, None)).cost_usd == 9


@pytest.mark.parametrize("how", ["sub-agent", "side call", "borrowed model", "agent", "unrecorded agent"])
async def test_it_covers_all_that_a_tool_starts(how):
    inner = endless()
    other = Agent(inner.llm(settings=PRICES), [add], prompt="Hi.", name="other")
    llm = other.llm if how == "borrowed model" else inner.llm(settings=PRICES)

    @tool(read_only=True)
    async def work(*, ctx: ToolContext) -> str:
        """Spend."""
        if how == "sub-agent":
            with ctx.session.spawn(spawned_by="work", task="go") as scope:
                await other.ask("go", session=other.new_context(scope))
        elif how.endswith("agent"):
            await other.ask("go", session=None if how == "agent" else Context())
        else:
            for _ in range(9):
                await llm.generate([user("go")])
        return "done"

    outer = ScriptedModel([Reply(calls=[call("work")], usage=(0, 0)), Reply("done", usage=(0, 0))])
    agent = capped(outer, [work], owner_daily_usd=2.01)
    await ask(agent, "alice")
    assert len(inner.requests) == 2 and (await owner_spend(agent, "alice")).today.usd == 2


@pytest.mark.parametrize("on_limit", ["ask", "extend"])
@pytest.mark.parametrize("budget", [{"owner_daily_tokens": 2000}, {"run_tokens": 2000}, {}])
async def test_an_owner_is_never_asked_for_an_extension_or_given_one(on_limit, budget):
    stopping, model = endless(), endless()
    async with await capped(stopping, max_turns=7, on_limit="stop", **budget).attach(owner="bob") as live:
        await live.post("go")
        await live.idle()
    async with await capped(model, max_turns=7, on_limit=on_limit, **budget).attach(owner="alice") as live:
        await live.post("go")
        assert (await live.idle()).status == ("limit" if budget else "max_turns")
    assert len(model.requests) == len(stopping.requests)


async def test_an_extension_ends_when_the_session_is_given_to_an_owner():
    agent = capped(endless(), max_turns=20, session_tokens=2000, on_limit="extend")
    session = await agent.create_session()
    await agent.ask("go", session=session)
    session.adopt(owner="alice")
    async with await agent.attach(session) as live:
        assert "of 2,000" in (await run_slash(COMMANDS, live, "/budget")).text


async def test_an_owner_can_only_lower_their_own_caps_and_sees_no_others():
    agent = capped(endless(), owner_daily_usd=5, daily_usd=777, calls_per_minute=888)
    async with await agent.attach(owner="alice") as live:
        (await live.session.provide(Caps)).tighten("owner_daily_usd", 3)
        for typed in ["owner_daily_usd 4", "owner_daily_usd 6", "owner_daily_usd default", "daily_usd 1"]:
            with pytest.raises(ConfigError, match=r"only lower|lower only"):
                await run_slash(COMMANDS, live, f"/budget {typed}")
        shown = (await run_slash(COMMANDS, live, "/budget owner_daily_usd 2")).text
    assert shown == "- `budget.owner_daily_usd` $0.0000 of $2.0000"


async def test_a_shared_caps_figures_go_to_the_log_and_not_to_the_owner(caplog):
    agent = capped(endless(), daily_usd=2.01)
    await ask(agent, "bob")
    reason = (await ask(agent, "alice")).reason
    assert reason == "Stopped at a limit of this service (budget.daily_usd). Its operator has the details."
    assert "budget.daily_usd = 2.01: $2 spent" in caplog.text


def test_the_operator_reads_an_owners_spend(workspace):
    agent = capped(endless(), max_turns=2)
    asyncio.run(ask(agent, "alice"))
    assert asyncio.run(owner_spend(agent, "Alice")).total == Amount()
    (workspace / "minimal_agent.toml").write_text("[budget]\nowner_monthly_usd = 8")
    shown = CliRunner().invoke(main, ["budget", "--owner", "alice"]).output
    assert "$2.0000" in shown and "budget.owner_monthly_usd: $2 of $8" in shown
    data = json.loads(CliRunner().invoke(main, ["budget", "--owner", "alice", "--json"]).output)
    assert data["today"]["usd"] == data["caps"][0]["spent"] == 2
