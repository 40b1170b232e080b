"""The first-party slash commands, as any front end runs them."""

from contextlib import AsyncExitStack

import pytest
from markdown_it import MarkdownIt

from minimal_agent import Agent, ConfigError
from minimal_agent.cli import markdown_code, markdown_text, run_slash
from minimal_agent.live import Host
from minimal_agent.plugins import PluginSet
from minimal_agent.testing import call
from tests.support import results, until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
async def start(model, workspace):
    async def start(*plugins, **config):
        agent = Agent(model.llm(), plugins=["standard", *plugins], workspace_root=workspace, config=config)
        live = await (await stack.enter_async_context(Host({"default": agent}))).create()
        loaded = PluginSet(agent.runtime.plugins.selection, ["register_commands"])
        return live, lambda line: run_slash([each.item for each in loaded.registrations], live, line)

    async with AsyncExitStack() as stack:
        yield start


async def turn(live, text, answer=None):
    await live.post(text)
    if answer:
        await until(lambda: live.questions)
        await live.answer(live.questions[0].id, answer)
    await live.idle()


@pytest.mark.parametrize("name", ["![a](http://localhost/x)", "`a` ``b", "<b>*x*</b> &amp; \\", "a\n\n# b"])
def test_names_from_outside_stay_text(name):
    for quote, kind in ((markdown_text, "text"), (markdown_code, "code_inline")):
        _, inline, _ = MarkdownIt().parse(quote(name))
        assert [(each.type, each.content) for each in inline.children] == [(kind, " ".join(name.split()))]


async def test_model_cost_and_budget(start, model):
    live, slash = await start(budget={"session_tokens": 900_000})
    model.add("One.", "Two.")
    await slash("/model other")
    await turn(live, "hi")
    await slash("/model default")
    await turn(live, "hi")
    assert [each["model"] for each in model.requests] == ["other", "scripted"]
    assert "Input: 20 tokens" in (await slash("/cost")).text
    assert "30 of 900,000" in (await slash("/budget")).text


async def test_compact_summarises(start, model):
    live, slash = await start()
    assert "nothing to summarise" in (await slash("/compact")).text
    model.add("Long. " * 500, "Longer. " * 500, "They talked.", "Fine.")
    await turn(live, "one")
    await turn(live, "two")
    assert "Summarised" in (await slash("/compact")).text
    await turn(live, "three")
    assert "They talked." in str(model.requests[-1])


async def test_rewind_applies_only_a_plan_that_was_just_shown_and_can_be_undone(start, model, workspace):
    live, slash = await start(permissions={"mode": "auto"})
    model.add(call("write_file", file_path="a.txt", content="A"), "Done.", "More.")
    await turn(live, "write")
    assert "`1` write" in (await slash("/rewind")).text
    assert "a.txt" in (await slash("/rewind 1")).text
    await turn(live, "more")
    with pytest.raises(ConfigError, match="moved on"):
        await slash("/rewind yes")
    for target, exists in (("1", False), ("undo", True)):
        await slash(f"/rewind {target}")
        assert (workspace / "a.txt").exists() != exists
        await slash("/rewind yes")
        assert (workspace / "a.txt").exists() == exists == bool(live.snapshot().messages)


async def test_sessions_and_agents(start):
    live, slash = await start()
    other = (await slash("/new")).switch_to
    assert other != live.session_id and live.session_id in (await slash("/sessions")).text
    assert (await slash(f"/sessions {other[-8:]}")).switch_to == other
    assert "`default`" in (await slash("/agents")).text
    with pytest.raises(ConfigError, match="no agent"):
        await slash("/agents nobody")
    assert (await slash("/quit")).quit


async def test_a_tool_that_is_switched_off_is_not_offered(start, model):
    live, slash = await start()
    model.add("Fine.")
    assert "**off**" in (await slash("/tools off grep")).text
    await turn(live, "hi")
    offered = [each["function"]["name"] for each in model.requests[0]["tools"]]
    assert "glob" in offered and "grep" not in offered


@pytest.mark.parametrize("answer", ["session", "always"])
async def test_a_revoked_grant_asks_again(start, model, workspace, answer):
    live, slash = await start()
    model.add(*(step for name in "ab" for step in (call("write_file", file_path=name, content="x"), "Done.")))
    await turn(live, "write", answer)
    assert f"{answer}: `write_file`" in (await slash("/permissions")).text
    await slash("/permissions revoke all")
    await turn(live, "again", "no")
    assert not (workspace / "b").exists()
    assert any("revoked a permission for write_file" in each.text for each in live.session.context.store)


async def test_image_reads_only_what_read_file_may(start, workspace):
    _, slash = await start(
        permissions={"deny": [{"path": "all.png"}, {"tool": "read_file", "path": "own.png"}]}
    )
    for name in ("my shot.png", "all.png", "own.png", "../outside.png"):
        (workspace / name).write_bytes(PNG)
    (workspace / "link.png").symlink_to("../outside.png")
    for typed in ("my shot.png", "'my shot.png'", r"my\ shot.png"):
        assert (await slash(f"/image {typed}")).attach.image_url.url.startswith("data:image/png")
    for name in ("all.png", "own.png", "../outside.png", "link.png"):
        with pytest.raises(ConfigError, match=r"refused|permissions\.deny"):
            await slash(f"/image {name}")


async def test_a_skill_is_a_command(start, model, workspace):
    (folder := workspace / ".agents/skills/greet").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: greet\ndescription: Say *hi*\n---\nBe warm.")
    live, slash = await start()
    model.add(call("skill", skill="greet"), "Hi.")
    assert r"`/greet` Say \*hi\*" in (await slash("/help")).text
    await slash("/greet the team")
    await live.idle()
    assert "the team" in live.snapshot().messages[0].text
    assert "Be warm." in results(model.requests[1])[0]
