"""Any plugin can be left out. The rest then work, or the start names what is missing."""

import httpx2
import pytest

from minimal_agent import Agent, App, ConfigError, PluginError
from minimal_agent.audit import verify_session
from minimal_agent.cli import run_slash, slash_commands
from minimal_agent.plugins import installed_plugins
from minimal_agent.testing import call
from tests.support import add

OURS = [name for name, plugin in installed_plugins().items() if plugin.first_party]
NEEDED_BY = {
    "environment": {"container", "files", "shell", "workspace"},
    "hooks": {"composers", "triggers"},
    "search": {"actions", "memory"},
}
NOT_TRIED = {"image", "compact", "init"}
"""The first needs a file, and the others a reply."""


def without(name, model):
    """The agent, and the plugins that had to go too, each named by an error at the start."""
    also = set()
    while True:
        try:
            plugins = [f"-{each}" for each in (name, *also)]
            return Agent.from_config(llm=model.llm(), tools=[add], plugins=plugins), also
        except PluginError as error:
            assert error.plugin not in also and any(repr(each) in error.cause for each in (name, *also))
            also.add(error.plugin)


@pytest.mark.parametrize("name", [name for name in OURS if name not in ("store", "live")])
async def test_the_rest_run_a_recorded_turn_and_their_commands(scripted, workspace, caplog, name):
    agent, also = without(name, scripted)
    assert also == NEEDED_BY.get(name, set())
    assert set(agent.runtime.plugins.names) == set(OURS) - {name, *also}
    (workspace / "a.txt").write_text("From a file.")
    reads = "files" in agent.runtime.plugins.names
    scripted.add(call("read_file", file_path="a.txt") if reads else call("add", a=1, b=2), "Done.")
    app = App(agents=agent)
    async with app.state.host as host:
        live = await host.create()
        await live.post("Go.")
        assert (await live.idle()).text == "Done."
        assert ("From a file." if reads else "3") in scripted.requests[-1].messages[-1].text
        for command in await slash_commands(app.state.commands, live):
            if command not in NOT_TRIED:
                await run_slash(app.state.commands, live, f"/{command}")
        headers = {"authorization": f"Bearer {app.token}"}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), headers=headers) as client:
            status = await client.get(f"http://localhost/ui/sessions/{live.session_id}/status")
        assert status.status_code == (404 if name == "webui" else 200)
        report = verify_session(live.session)
        assert report.ok and report.verified == 2
    # asyncio may log for a client that an earlier test left to the garbage collector.
    assert not [each.getMessage() for each in caplog.records if each.name != "asyncio"]


async def test_without_a_store_a_session_says_that_it_needs_one(scripted):
    agent, _ = without("store", scripted)
    with pytest.raises(ConfigError, match="'store'"):
        await agent.create_session()


async def test_without_live_sessions_an_agent_answers_and_attaching_says_what_it_needs(scripted):
    agent, also = without("live", scripted)
    assert not also
    scripted.add("Done.")
    assert (await agent.ask("Go.")).text == "Done."
    async with App(agents=agent).state.host as host:
        with pytest.raises(ConfigError, match="'live'"):
            await host.create()
