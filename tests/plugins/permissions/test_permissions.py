import asyncio
import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from minimal_agent import Agent, ConfigError, Context, Role, SessionManager, ToolContext, tool
from minimal_agent._plugins.needs import Need
from minimal_agent.config import Config, Layer
from minimal_agent.testing import Call, Reply, ScriptedModel, call
from minimal_agent.tools import Access
from minimal_agent_plugins.permissions.api import Toggles


def fetcher():
    made = tool(name="fetch", read_only=True, needs_permission=True)(lambda host: "fetched")
    made.accesses = lambda args, ctx: [Access("host", args.host)]
    return made


async def outcomes(calls, session=None, answers=(), **permissions):
    """Each call's result, and the questions that were put."""
    asked, answers = [], list(answers)

    async def answer(question):
        asked.append(question)
        return answers.pop(0)

    model = ScriptedModel([*calls, "done"])
    agent = Agent(
        model.llm(),
        [fetcher()],
        plugins=["files", "shell"],
        config={"permissions": permissions},
        workspace_root=Path.cwd(),
    )
    opened = await (agent.load_session(session) if session else agent.create_session())
    with opened.questions.attach(answer) if answers else nullcontext():
        await agent.ask("go", session=opened)
    texts = [m.text for m in opened.context.store if m.role is Role.TOOL][-len(calls) :]
    return texts, asked, opened


def write(path):
    return call("write_file", file_path=path, content="x")


async def test_deny_beats_ask_beats_allow_and_a_link_gets_round_none(workspace):
    for folder in ("docs", "private"):
        (workspace / folder).mkdir()
    (workspace / "private/plan.txt").write_text("the plan")
    (workspace / "docs/link").symlink_to(workspace / "private")
    (workspace / "docs/out").symlink_to(workspace)
    calls = [write("docs/a.md"), write("docs/b.lock"), write("docs/out/c.md"), write("docs/link/d.md")]
    calls += [
        call("read_file", file_path="PRIVATE/../private/plan.txt"),
        call("grep", pattern="plan", output_mode="content"),
    ]
    rules = {
        "allow": [{"path": "docs"}],
        "ask": [{"path": "*.lock", "access": "write"}],
        "deny": [{"path": "private/"}],
    }
    (allowed, asked, outside, linked, read, found), _, _ = await outcomes(calls, **rules)
    assert (workspace / "docs/a.md").exists() and "denied" not in allowed
    assert "permissions.ask {path = '*.lock'" in asked and "permission_callback" in outside
    assert "--" not in outside
    assert "permissions.deny" in linked and "permissions.deny" in read and "the plan" not in found


async def test_auto_writes_freely_and_still_asks_for_a_host():
    calls = [
        write("a"),
        *(
            call("fetch", host=host)
            for host in ("docs.example.org", "example.org.evil.test", "bad.example.org")
        ),
    ]
    rules = {"allow": [{"host": "https://*.Example.org/"}], "deny": [{"host": "bad.example.org"}]}
    (written, allowed, other, denied), _, _ = await outcomes(calls, mode="auto", **rules)
    assert "denied" not in written and allowed == "fetched"
    assert '{host = "example.org.evil.test"}' in other and "permissions.deny" in denied


async def test_answers_last_once_for_the_session_or_until_revoked(cli):
    a, b, c = (call("fetch", host=host) for host in "abc")
    _, asked, first = await outcomes([a, a, b, b, c, c], answers=["yes", "no", "session", "always"])
    assert [question.choices for question in asked] == [("yes", "session", "always", "no")] * 4
    refused = lambda texts: [text.startswith("permission denied") for text in texts]  # noqa: E731
    assert refused((await outcomes([a, b, c], session=first.session_id))[0]) == [True, False, False]
    assert refused((await outcomes([a, b, c]))[0]) == [True, True, False]
    [grant] = json.loads(cli("grants", "list", "--json").stdout)
    assert grant["allows"] == "fetch host: c" and cli("grants", "revoke", grant["id"]).returncode == 0
    texts, _, session = await outcomes([c], session=first.session_id)
    assert refused(texts) == [True] and any("revoked a permission" in m.text for m in session.context.store)


async def test_a_saved_grant_does_not_overrule_a_programs_callback(workspace):
    await outcomes([call("fetch", host="a")], answers=["always"])
    model = ScriptedModel([call("fetch", host="a"), lambda request: request.messages[-1].text])
    result = await Agent(model.llm(), [fetcher()], workspace_root=workspace).ask(
        "go", permission_callback=lambda *_: False
    )
    assert result.text.startswith("permission denied")


async def test_an_untrusted_file_can_only_narrow(workspace):
    (workspace / "minimal_agent.toml").write_text(
        '[permissions]\nmode = "auto"\nallow = ["*"]\ndeny = ["fetch"]'
    )
    (written, fetched), _, _ = await outcomes([write("a"), call("fetch", host="a")])
    assert "needs permission" in written and "permissions.deny" in fetched


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"deny": [{"paht": "x"}]}, "Did you mean 'path'"),
        ({"deny": [{}]}, "give a tool"),
        ({"profile": "x"}, "profiles.x"),
    ],
)
def test_a_rule_that_would_do_nothing_is_refused(scripted, table, cause):
    with pytest.raises(ConfigError, match=cause):
        Agent(scripted.llm(), config={"permissions": table})


NAMES, CATEGORIES = ["a1", "a2", "b1", "b2"], ["files", "web", "other"]
patterns = st.lists(st.sampled_from([*NAMES, "a*", "*1", "*"]), max_size=3)
profiles = st.fixed_dictionaries(
    {},
    optional={
        "tools_allow": patterns,
        "tools_deny": patterns,
        "deny": patterns,
        "ask": patterns,
        "allow": patterns,
        "categories_allow": st.lists(st.sampled_from(CATEGORIES)),
        "categories_deny": st.lists(st.sampled_from(CATEGORIES), max_size=1),
        "mcp_allow": st.lists(st.sampled_from(["notes", "other"])),
        "mode": st.sampled_from(["ask", "auto", "read-only"]),
    },
)


@given(profiles, profiles, profiles, st.sets(st.sampled_from([*NAMES, *CATEGORIES]), max_size=2))
def test_a_tool_is_offered_exactly_when_it_could_run_and_nobody_below_gains_a_right(own, role, childs, off):
    ran = []
    kinds = [("files", True, None), ("web", False, None), (None, True, "notes"), (None, False, None)]
    tools = []
    for name, (category, read_only, server) in zip(NAMES, kinds, strict=True):

        async def work(ctx: ToolContext, name=name):
            ran.append(name)

        tools.append(
            tool(name=name, category=category, read_only=read_only, needs_permission=name != "a1")(work)
        )
        tools[-1].server = server

    async def play(layers, toggled=(), child=None):
        """What was offered, what ran, and what ran with no question."""
        ran.clear()
        asked = set()
        model = ScriptedModel([Reply(calls=[Call(name) for name in NAMES]), "done"])
        config = Config(
            Layer(str(n), {"permissions": table}, narrows=n > 0) for n, table in enumerate(layers)
        )
        agent, context = Agent(model.llm(), tools, config=config), Context()
        scope = context.scope
        toggles = await scope.wire(agent.spec).provide([Need("it", Toggles, False)], Toggles)
        for name in toggled:
            toggles["it"].set(name, on=False)
        with (
            scope.view.spawn(spawned_by="test", task="t")
            if child is not None
            else nullcontext(scope) as inner
        ):
            agent = agent if child is None else Agent(model.llm(), tools, config={"permissions": child})
            await agent.ask(
                "go",
                session=agent.new_context(inner),
                permission_callback=lambda name, _: not asked.add(name),
            )
        assert {each.name for each in model.requests[0].tools} == set(ran)
        return set(ran), set(ran) - asked

    async def all_of_them():
        widest, _ = await play([own])
        # An agent's own table may choose its mode and allow rules, but never a wider set of tools.
        narrowed = [own, {key: value for key, value in role.items() if key != "mode"}]
        with_role, free = await play(narrowed)
        toggled, toggled_free = await play(narrowed, off)
        below, below_free = await play(narrowed, off, childs)
        assert below <= toggled <= with_role <= widest
        assert below_free <= toggled_free <= free

    asyncio.run(all_of_them())


async def test_an_answer_for_the_session_holds_after_a_restart_but_not_in_a_fork():
    _, _, session = await outcomes([write("a")], answers=["session"])
    fork = SessionManager().fork_session(session.view)
    (resumed,), _, _ = await outcomes([write("b")], session.session_id)
    (forked,), _, _ = await outcomes([write("c")], fork)
    assert resumed.startswith("Created") and forked.startswith("permission denied")
