import json

import pytest
from click.testing import CliRunner

from minimal_agent import Agent
from minimal_agent.cli import run_slash
from minimal_agent.config import Config, trust
from minimal_agent.testing import call
from minimal_agent_plugins.search.commands import SOURCES, index
from minimal_agent_plugins.search.config import SearchConfig

DOCS = '[search.sources.docs]\npath = "docs"\n'


@pytest.fixture
def settings(workspace):
    (workspace / "docs").mkdir()
    (workspace / "docs/policy.md").write_bytes(b"\xef\xbb\xbf\r\n\r\nRefunds take\r\nfive days.\r\n")
    path = workspace / "minimal_agent.toml"
    path.write_text(DOCS)
    return path


async def search(scripted, **arguments):
    scripted.add(call("search_documents", query="refund", **arguments), "Done.")
    await Agent.from_config(llm=scripted.llm()).ask("Look.")
    return scripted.requests[-1].messages[-1].text


async def test_without_a_source_there_is_no_tool_and_no_index(scripted, workspace):
    scripted.add("Hi.")
    await Agent.from_config(llm=scripted.llm()).ask("Hi.")
    assert not {"search_documents", "search_actions"} & {tool.name for tool in scripted.requests[0].tools}
    assert not (workspace.parent / "home/.minimal_agent/search").exists()


async def test_results_cite_lines_and_keep_to_the_file_rules(scripted, workspace, settings):
    for name in ("docs/.env", "docs/private.md", "../outside.md"):
        (workspace / name).write_text("refund HIDDEN")
    (workspace / "docs/link.md").symlink_to(workspace.parent / "outside.md")
    (workspace / "docs/scan.pdf").write_bytes(b"%PDF-refund")
    assert (await search(scripted)).count("HIDDEN") == 1
    settings.write_text(DOCS + '[permissions]\ndeny = [{path = "docs/private.md"}]')
    result = await search(scripted)
    assert result.startswith("docs/policy.md:3-4\nRefunds take\nfive days.")
    assert "docs/scan.pdf is not UTF-8 text" in result
    assert "HIDDEN" not in result


async def test_a_source_outside_needs_trust_and_a_link_never_leads_out(scripted, workspace, settings):
    outside = (workspace / "docs").rename(workspace.parent / "notes")
    (workspace / "docs").symlink_to(outside)
    settings.write_text(DOCS + '[search.sources.notes]\npath = "../notes"')
    assert "minimal-agent trust" in await search(scripted, source="notes")
    trust(settings, settings.read_bytes())
    assert "outside the workspace" in await search(scripted, source="docs")
    assert f"{outside}/policy.md:3-4" in await search(scripted, source="Notes")


def test_an_untrusted_file_cannot_send_text_elsewhere(settings):
    settings.write_text('[search]\nembeddings = "provider"\nmodel = "m"\nbase_url = "http://127.0.0.1/v1"')
    assert Config.load(settings.parent).table("search", SearchConfig) == SearchConfig()


async def test_the_model_is_told_of_a_dropped_source(scripted, settings):
    scripted.add("One.", "Two.")
    agent = Agent.from_config(llm=scripted.llm())
    session = await agent.create_session()
    await agent.ask("First.", session=session)
    settings.write_text("")
    await agent.ask("Second.", session=session)
    assert ["search_documents" in {t.name for t in r.tools} for r in scripted.requests] == [True, False]
    assert any("sources are now: none" in message.text for message in scripted.requests[1].messages)


def test_the_command_indexes_and_drops(settings):
    def run(*args):
        return json.loads(CliRunner().invoke(index, [*args, "--json"], catch_exceptions=False).stdout)[0]

    assert [run()["changed"], run()["changed"]] == [1, 0]
    assert run("--drop", "docs")["dropped"]
    assert run()["changed"] == 1


async def test_a_session_drops_and_restores_a_source(scripted, settings):
    scripted.add("One.", "Two.")
    async with await Agent.from_config(llm=scripted.llm()).attach() as live:
        for verb in ("drop", "restore"):
            await run_slash([SOURCES], live, f"/sources {verb} docs")
            await live.post("Hi.")
            await live.idle()
    assert ["search_documents" in {t.name for t in r.tools} for r in scripted.requests] == [False, True]
    assert any("dropped the document source docs" in m.text for m in scripted.requests[0].messages)
