import json

import pytest

from minimal_agent import Agent, ConfigError, tool
from minimal_agent.testing import call

ROWS = [{"name": f"<b>|{n}\x1b[31m", "n": n} for n in range(1000)]


@pytest.fixture
def shown(scripted, workspace):
    async def play(*calls, views=None):
        """What the person was shown, and what the model was told."""
        scripted.add(*calls, "ok")
        query = tool(name="query", read_only=True)(lambda: ROWS)
        config = {"present": {"enabled": True, "views": views or {}}}
        agent = Agent(
            scripted.llm(), [query], plugins=["present", "subagents"], config=config, workspace_root=workspace
        )
        session, cards = await agent.create_session(), []
        session.context.events.listen(lambda event: event.type == "present" and cards.append(event))
        await agent.ask("go", session=session)
        return cards, scripted.requests[-1].messages[-1].text

    return play


async def test_an_offloaded_result_is_shown_as_a_table_and_the_model_gets_a_summary(shown):
    [card], told = await shown(call("query"), call("present", result="last", view="table", title="All"))
    lines = card.markdown.split("\n")
    assert (
        lines[0] == "*Only the first 200 of 1,000 rows are shown.*" and lines[-1] == r"| \<b\>\|199 | 199 |"
    )
    assert told == "Shown to the user as table: the first 200 of 1,000 rows. Don't repeat it."


@pytest.mark.parametrize(
    ("view", "content", "expected"),
    [
        ("table", "\ufeffa;b\r\n1;2\r\n\r\n", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        ("key-value", '{"a": [1]}', "| Key | Value |\n| --- | --- |\n| a | \\[1\\] |"),
        ("list", "one\ntwo", "- one\n- two"),
        ("code", "x = '```'\x1b]0;title\x07", "````py\nx = '```'\n````"),
        ("diff", "+a", "```diff\n+a\n```"),
        ("markdown", "# Hi\x08", "# Hi\\x08"),
        ("total", "[1, 2]", "Total: 3"),
    ],
)
async def test_each_view_of_a_file(shown, workspace, view, content, expected):
    (workspace / "f.py").write_bytes(content.encode())
    [card], _ = await shown(
        call("present", file="f.py", view=view), views={"total": {"template": "Total: {{ data | sum }}"}}
    )
    assert card.markdown == expected


async def test_a_sub_agents_card_reaches_the_session_and_secrets_are_not_shown(shown, workspace):
    (workspace / ".env").write_text("KEY=1")
    (workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    child = [call("present", file="a.png", view="image"), "done"]
    [card], told = await shown(
        call("spawn_agents", agents=[{"task": "t"}]), *child, call("present", file=".env")
    )
    assert card.scope_id is None and card.image and "env-files" in told


async def test_a_template_sees_a_whole_result_and_names_what_is_missing(shown):
    _, told = await shown(
        call("query"),
        call(
            "render_template",
            template="{{ result | sum('n') }} {{ unit }}",
            result="last",
            data={"unit": "kg"},
        ),
    )
    assert told == "499500 kg"
    assert "'x' is undefined" in (await shown(call("render_template", template="{{ x }}")))[1]


def test_the_tools_appear_with_a_view_and_a_bad_one_names_its_file(scripted, workspace):
    assert Agent(scripted.llm(), plugins=["present"]).tools == []
    path = workspace / ".minimal_agent/views/mine.yaml"
    path.parent.mkdir(parents=True)
    path.write_text("veiw: table")
    with pytest.raises(ConfigError, match=r"mine\.yaml.*Did you mean 'view'"):
        Agent(scripted.llm(), plugins=["present"], config={})
    path.write_text("view: Table")
    schemas = [each.as_llm_tool() for each in Agent(scripted.llm(), plugins=["present", "files"]).tools[:2]]
    assert [each.name for each in schemas] == ["present", "render_template"] and json.dumps(
        schemas[0].parameters
    )
