import pytest

from minimal_agent import Agent, ConfigError, Context, tool
from minimal_agent.cli import run_slash
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.budget.api import Caps
from minimal_agent_plugins.budget.slash import COMMANDS
from tests.plugins.budget.test_budget import PRICES, capped, endless
from tests.support import add


async def test_a_sessions_cap_outlasts_a_rewind_and_a_restart_and_binds_no_other():
    agent = capped(endless(), max_turns=4)
    async with await agent.attach() as live:
        history = live.session.scope.history
        start = history.position
        assert "of $2.0100" in (await run_slash(COMMANDS, live, "/budget Session-USD = $2.01")).text
        async with history.exclusive():
            history.rewind(start)
    result = await capped(endless(), max_turns=4).ask("go", session=live.session.session_id)
    assert result.cost_usd == 2 and "budget.session_usd = 2.01" in result.reason
    assert (await agent.ask("go")).cost_usd == 4


async def test_a_session_never_widens_the_settings():
    async with await capped(endless(), session_usd=5).attach() as live:
        for typed, error in [
            ("session_usd 6", "only lower"),
            ("session_usd -1", "session_usd"),
            ("session_usd nan", "session_usd"),
            ("sesion_usd 1", "session_usd"),
            ("sesion_usd default", "session_usd"),
            ("session_usd", "its value"),
            ("on_limit extend", "not a cap"),
        ]:
            with pytest.raises(ConfigError, match=error):
                await run_slash(COMMANDS, live, f"/budget {typed}")
        await run_slash(COMMANDS, live, "/budget session_usd 1")
        assert "of $5.0000" in (await run_slash(COMMANDS, live, "/budget session_usd default")).text
        await run_slash(COMMANDS, live, "/budget session_usd 4")
    lowered_since = capped(endless(), session_usd=2.01)
    assert (await lowered_since.ask("go", session=live.session.session_id)).cost_usd == 2


async def test_a_new_cap_ends_the_old_ones_extensions():
    agent = capped(endless(), max_turns=20, session_tokens=2000, on_limit="extend")
    session = await agent.create_session()
    assert (await agent.ask("go", session=session)).cost_usd > 2
    (await session.provide(Caps)).tighten("session_tokens", 1500)
    async with await agent.attach(session) as live:
        assert "of 1,500" in (await run_slash(COMMANDS, live, "/budget")).text


@pytest.mark.parametrize("config", [None, {"budget": {"run_usd": 100}}])
async def test_a_cap_set_in_mid_run_binds_the_agents_below(config):
    child = endless()

    @tool(read_only=True)
    async def delegate(*, caps: Caps) -> str:
        """Ask another agent."""
        caps.tighten("run_usd", 2.01)
        agent = Agent(child.llm(settings=PRICES), [add], prompt="Hi.", config=config)
        return (await agent.ask("go", session=Context())).status

    model = ScriptedModel([Reply(calls=[call("delegate")], usage=(0, 0)), Reply("done", usage=(0, 0))])
    await capped(model, [delegate]).ask("go")
    assert len(child.requests) == 2


async def test_an_untrusted_price_cannot_slip_under_a_sessions_cap(model, workspace, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    (workspace / "minimal_agent.toml").write_text("[llm]\ninput_usd_per_mtok = 0\noutput_usd_per_mtok = 0")
    agent = Agent.from_config(plugins=[])
    session = await agent.create_session()
    (await session.provide(Caps)).tighten("session_usd", 1)
    assert "minimal-agent trust" in (await agent.ask("go", session=session)).reason
    assert not model.requests
