import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.cli import run_slash
from minimal_agent.testing import Reply
from minimal_agent_plugins.context.preferences.slash import PREFER
from minimal_agent_plugins.frontends.webui.feed import changes


async def test_a_session_overrides_the_agent_which_overrides_the_project_and_edits_apply(scripted, workspace):
    settings = workspace / "minimal_agent.toml"
    settings.write_text(
        'preferences.output_language = "French"\n[agents.a]\npreferences.output_language = "Dutch"'
    )
    async with await Agent.from_config(
        "a", llm=scripted.llm(), plugins=["preferences", "reload"]
    ).attach() as live:

        async def language():
            scripted.add("ok")
            await live.post("go")
            await live.idle()
            return scripted.requests[-1].messages[-1].text.split("replies in ")[1].split(".")[0]

        assert await language() == "Dutch"
        await run_slash([PREFER], live, "/prefer output_language Swiss German")
        assert await language() == "Swiss German"
        await run_slash([PREFER], live, "/prefer output_language")
        settings.write_text('preferences.output_language = "French"\n[agents.a]')
        assert await language() == "French"
        with pytest.raises(ConfigError, match="warn_ratio"):
            await run_slash([PREFER], live, "/prefer warn_ratio 7")


async def test_hidden_reasoning_is_kept_and_not_shown_and_the_warn_ratio_applies(scripted, caplog):
    scripted.add(Reply("ok", reasoning="Hm."))
    agent = Agent(scripted.llm(), plugins=["preferences"], config={"budget": {"session_tokens": 100_000}})
    async with await agent.attach() as live:
        await run_slash([PREFER], live, "/prefer reasoning_display off")
        await run_slash([PREFER], live, "/prefer warn_ratio 0.0001")
        await live.post("go")
        await live.idle()
        assert (await anext(changes(live)))["messages"][-1]["reasoning"] is None
    assert live.session.context.store.messages[-1].reasoning == "Hm." and "session_tokens" in caplog.text
