import pytest
from acp import RequestError, schema

from minimal_agent import Message
from minimal_agent.bus import MessageAdded
from minimal_agent.config import user_dir
from minimal_agent.llm import Citation
from minimal_agent.testing import Reply, call
from minimal_agent_plugins.frontends.acp.updates import Updates
from minimal_agent_plugins.frontends.acp.workspaces import server_tables
from tests.plugins.frontends.acp.test_acp import Editor, connected, say

SETTINGS = """
[actions]
max_tools = 0
[llm]
context_window = 50000
input_usd_per_mtok = 1
output_usd_per_mtok = 2
max_class = "standard"
[llm.models]
standard = {model = "scripted"}
light = {model = "small"}
strong = {model = "large"}
"""


def values(holder):
    return {each.id: each.current_value for each in holder.config_options}


async def test_an_editor_chooses_the_model_and_sees_usage_and_the_tools_that_run(model, workspace):
    user_dir().mkdir()
    (user_dir() / "config.toml").write_text(SETTINGS)
    (workspace / "a.txt").write_text("one\n")
    model.add(
        call("invoke_action", name="read_file", arguments={"file_path": "a.txt"}),
        Reply("Read.", usage=(100, 20)),
        "Small.",
    )
    editor = Editor()
    async with connected(editor, model) as agent:
        new = await agent.new_session(cwd=str(workspace), mcp_servers=[])
        id = new.session_id

        async def choose(option, value):
            return values(await agent.set_config_option(config_id=option, session_id=id, value=value))

        assert values(new) == {"mode": new.modes.current_mode_id, "model": "scripted"}
        assert [each.value for each in new.config_options[1].options] == ["scripted", "standard", "light"]

        await say(agent, id, "Read it.")
        [started] = editor.of("tool_call")
        assert (started.name, started.kind, started.title) == ("read_file", "read", "read_file a.txt")
        usage = editor.of("usage_update")[-1]
        assert (usage.used, usage.size, usage.cumulative_usage.total_tokens) == (120, 50_000, 135)
        assert (usage.cost.amount, usage.cost.currency) == (pytest.approx(160e-6), "USD")

        for option, value, cause in [
            ("model", "strong", "max_class"),
            ("model", "large", "max_class"),
            ("model", " ", "empty"),
            ("model", True, "take a name"),
            ("colour", "red", "take a name"),
        ]:
            with pytest.raises(RequestError, match=cause):
                await choose(option, value)
        await say(agent, id, "/model small")
        assert values(editor.of("config_option_update")[-1])["model"] == "small"
        assert (await choose("model", "scripted"))["model"] == "scripted"
        await choose("mode", "read-only")
        assert await choose("model", "light") == {"mode": "read-only", "model": "light"}

        loaded = await agent.load_session(cwd=str(workspace), session_id=id, mcp_servers=[])
        assert values(loaded)["model"] == "light"
        await say(agent, id, "And you?")
    assert [each["model"] for each in model.requests] == ["scripted", "scripted", "small"]


def test_an_editors_sse_server_keeps_its_transport():
    server = schema.SseMcpServer(name="Old", url="http://127.0.0.1/sse", headers=[])
    assert server_tables([server]) == {"old": {"url": server.url, "headers": {}, "transport": "sse"}}


def test_sources_are_listed_and_stay_text(workspace):
    cited = [Citation(url="https://a.example/x>y", title="![A](b)"), Citation(url="javascript:go", title="B")]
    updates = Updates(workspace).of(
        MessageAdded(0, Message(role="assistant", content="So.", citations=cited))
    )
    text = "".join(each.content.text for each in updates)
    assert text.startswith("So.\n\nSources:") and "<https://a.example/x%3Ey>\n- B\n" in text
    assert "![A](b)" not in text and "javascript" not in text


async def test_a_command_in_a_folder_goes_by_its_short_name(model, workspace):
    file = workspace / ".claude/commands/git/commit.md"
    file.parent.mkdir(parents=True)
    file.write_text("Commit this: $ARGUMENTS")
    model.add("Done.")
    async with connected(Editor(), model) as agent:
        session = await agent.new_session(cwd=str(workspace), mcp_servers=[])
        await say(agent, session.session_id, "/commit a fix")
    assert "Commit this: a fix" in str(model.requests[0]["messages"])
