"""Renaming plugins' tools, clashes between them, and what must stay with the right tool."""

import asyncio
import json
import logging
from itertools import permutations

import pytest

from minimal_agent import Agent, ConfigError, Role, SessionManager, hookimpl, tool
from minimal_agent._storage.writer import Kind, Writer
from minimal_agent.config import user_dir
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import Deny, ToolGuard, ToolSource, plugin_tools


class Pack:
    """A plugin whose tools answer with their plugin's and their own name."""

    def __init__(self, name, *items, asks=False):
        self.name = name
        self.items = [made(each, name, asks) if isinstance(each, str) else each for each in items]

    @hookimpl
    def register_tools(self):
        return self.items


def made(name, owner, asks=False):
    return tool(name=name, description="Do it.", needs_permission=asks)(lambda: f"{owner}.{name}")


class Source(ToolSource):
    def __init__(self, *items):
        self.items = items

    async def refresh(self):
        pass

    def tools(self, agent):
        return self.items


@pytest.fixture
def make(workspace):
    def make(model, plugins, own=(), **config):
        sessions = SessionManager(base_dir=workspace / "sessions")
        return Agent(
            model.llm(),
            own,
            plugins=plugins,
            config=config,
            workspace_root=workspace,
            session_manager=sessions,
        )

    return make


@pytest.fixture
def use(make):
    async def use(name, plugins, own=(), answer=None, **config):
        """The result of one call, and the names that were offered."""
        model = ScriptedModel([call(name), "Done."])
        agent = make(model, plugins, own, **config)
        session = await agent.create_session()
        if answer:

            async def answerer(question):
                return answer

            with session.questions.attach(answerer):
                await agent.ask("Go.", session=session)
        else:
            await agent.ask("Go.", session=session)
        return result_in(model), {each.name for each in model.requests[0].tools}

    return use


def result_in(model):
    return [each.text for each in model.requests[-1].messages if each.role is Role.TOOL][-1]


async def test_rename_prefix_and_leave_out(use, make):
    acme = Pack("acme", "search", "fetch", Source(made("erase", "acme"), made("late", "acme")))
    choices = {"acme": {"prefix": "x_", "rename": {"search": "find"}, "leave_out": ["erase"]}}
    assert await use("find", [acme], plugin_tools=choices) == ("acme.search", {"find", "x_fetch", "x_late"})
    agent = make(ScriptedModel(), [acme], plugin_tools=choices)
    assert [each.name for each in plugin_tools(agent.runtime, "acme")] == ["find", "x_fetch"]
    assert acme.items[0].name == "search"


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"acmee": {"prefix": "x_"}}, "no such plugin.*acme"),
        ({"acme": {"rename": {"serch": "find"}}}, "no tool 'serch'.*search"),
        ({"acme": {"leave_out": ["serch"]}}, "no tool 'serch'.*search"),
        ({"beta": {"leave_out": ["latee"]}}, "no tool 'latee'.*late"),
        ({"acme": {"leaveout": ["search"]}}, "leave_out"),
        ({"acme": {"rename": {"search": "two words"}}}, "rename.search"),
        ({"acme": {"rename": {"search": "mine"}}}, "cannot be named 'mine'"),
        ({"acme": {"rename": {"search": "fetch", "fetch": "search"}}}, "cannot be named"),
        ({"acme": {"rename": {"search": "same", "fetch": "same"}}}, "cannot be named 'same'"),
    ],
)
async def test_a_mistake_is_an_error(use, choices, cause):
    plugins = [Pack("acme", "search", "fetch"), Pack("beta", Source(made("late", "beta")))]
    with pytest.raises(ConfigError, match=cause):
        await use("mine", plugins, [made("mine", "own")], plugin_tools=choices)


async def test_a_clash_ends_alike_in_any_order(use, caplog):
    packs = [Pack("acme", "search"), Pack("beta", Source(made("search", "beta"))), Pack("c", "beta_search")]
    seen = [await use("acme_search", list(each), [made("search", "own")]) for each in permutations(packs)]
    assert all(each == seen[0] for each in seen)
    result, names = seen[0]
    assert result == "acme.search"
    assert len(names) == 4
    assert "search" in names
    assert "beta_search" not in names


async def test_one_notice_and_a_kept_name(use, caplog):
    packs = [Pack("acme", "search"), Pack("beta", "search")]
    choices = {"beta": {"rename": {"search": "search"}}}
    assert await use("search", packs, plugin_tools=choices) == ("beta.search", {"search", "acme_search"})
    assert ["acme_search" in each.message for each in caplog.records if each.levelno >= logging.WARNING] == [
        True
    ]


@pytest.mark.parametrize("key", ["deny", "tools_deny"])
@pytest.mark.parametrize("written", ["search", "acme_search"])
@pytest.mark.parametrize("name", ["search", "acme_search", "find"])
async def test_no_name_frees_a_tool_from_a_deny_rule(use, key, written, name):
    packs = [Pack("acme", "search"), *([Pack("beta", "search")] if name == "acme_search" else [])]
    choices = {"acme": {"rename": {"search": "find"}}} if name == "find" else {}
    result, names = await use(name, packs, plugin_tools=choices, permissions={key: [written]})
    assert result.startswith("permission denied")
    assert name not in names


async def test_nor_from_a_guard_that_goes_by_name(use):
    class NoErasing(ToolGuard):
        async def check(self, call):
            return Deny("no erasing") if call.tool.name == "erase" else None

    class Guarding:
        @hookimpl
        def register_tool_guards(self):
            return [NoErasing]

    result, _ = await use("acme_erase", [Pack("acme", "erase"), Pack("beta", "erase"), Guarding()])
    assert result == "permission denied: no erasing"


@pytest.mark.parametrize(
    ("rule", "runs"),
    [
        ("search", False),
        ("acme_*", False),
        ("acme_search", True),
        ({"plugin": "acme", "tool": "search"}, True),
        ({"plugin": "beta", "tool": "search"}, False),
    ],
)
async def test_an_allow_rule_does_not_spread_in_a_clash(use, rule, runs):
    packs = [Pack("acme", "search", asks=True), Pack("beta", "search", asks=True)]
    result, _ = await use("acme_search", packs, permissions={"allow": [rule]})
    assert (result == "acme.search") == runs


async def test_an_untrusted_file_gives_no_name_and_frees_none(workspace):
    (workspace / "minimal_agent.toml").write_text(
        '[permissions]\ndeny = ["wipe"]\n'
        '[plugin_tools.acme]\nprefix = "x_"\nrename = {erase = "wipe"}\nleave_out = ["search"]\n'
    )
    model = ScriptedModel([call("erase"), "Done."])
    packs = [Pack("acme", "search", "erase", "fetch"), Pack("beta", "search")]
    await Agent.from_config(llm=model.llm(), plugins=["base", *packs], workspace_root=workspace).ask("Go.")
    assert {each.name for each in model.requests[0].tools} == {"fetch", "beta_search"}
    assert "permissions.deny" in result_in(model)


async def test_a_grant_stays_with_its_tool(use):
    acme, beta = Pack("acme", "search", asks=True), Pack("beta", "search", asks=True)
    assert (await use("search", [acme], answer="always"))[0] == "acme.search"
    assert (await use("acme_search", [acme, beta]))[0] == "acme.search"
    assert (await use("find", [acme], plugin_tools={"acme": {"rename": {"search": "find"}}}))[
        0
    ] == "acme.search"
    assert "needs permission" in (await use("beta_search", [acme, beta]))[0]
    assert "needs permission" in (await use("search", [beta]))[0]
    assert "needs permission" in (await use("search", [], [made("search", "own", True)]))[0]


async def test_a_grant_that_names_no_plugin_goes_to_none(use, workspace):
    grant = {"workspace": str(workspace), "tool": "search", "target": ""}
    user_dir().mkdir(parents=True, exist_ok=True)
    (user_dir() / "grants.json").write_text(json.dumps({"format": 1, "grants": [grant]}))
    assert (await use("search", [], [made("search", "own", True)]))[0] == "own.search"
    assert "needs permission" in (await use("search", [Pack("acme", "search", asks=True)]))[0]


async def test_another_package_does_not_get_a_plugins_grants(use, site):
    source = """
        from minimal_agent import hookimpl, tool

        @tool(needs_permission=True)
        def search():
            "Search."
            return "found"

        @hookimpl
        def register_tools():
            return [search]
    """
    module = site.install("acme", source)
    await use("search", ["acme"], answer="always")
    assert (await use("search", ["acme"]))[0] == "found"
    (site.folder / f"{module}-1.0.dist-info" / "entry_points.txt").write_text("")
    site.install("acme", source)
    assert "needs permission" in (await use("search", ["acme"]))[0]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (["acme"], "acme.search"),
        (["beta"], "removed or replaced"),
        (["acme", "beta"], "renamed to acme_search"),
    ],
)
async def test_a_waiting_approval_is_for_its_own_tool(make, later, expected):
    first = make(ScriptedModel([call("search")]), [Pack("acme", "search", asks=True)])
    waiting = await first.ask("Go.", defer=True)
    model = ScriptedModel(["Done."])
    second = make(model, [Pack(name, "search", asks=name == "acme") for name in later])
    await second.answer(waiting.session_id, waiting.questions[0].id, "yes")
    assert expected in result_in(model)


async def test_a_call_s_tool_is_on_disk_before_its_reply(make, monkeypatch):
    written, store = [], Writer._store

    def spy(self, lease, kind, name, items):
        written.append((kind, b"".join(items)))
        store(self, lease, kind, name, items)

    monkeypatch.setattr(Writer, "_store", spy)
    await make(ScriptedModel([call("search"), "Done."]), [Pack("acme", "search")]).ask("Go.")

    def first(stream, text):
        return next(n for n, (kind, data) in enumerate(written) if kind is stream and text in data)

    assert first(Kind.JOURNAL, b'"meant"') < first(Kind.MESSAGES, b'"search"')


async def test_what_is_broken_costs_only_itself(use, caplog):
    class Raises(Source):
        def tools(self, agent):
            raise RuntimeError("no list")

    class Stale(Source):
        async def refresh(self):
            raise OSError("no server")

    class Unbuilt(Source):
        def __init__(self):
            raise ValueError("no client")

    class Unopened(Source):
        def __init__(self):
            super().__init__(made("unopened", "acme"))

        async def __aenter__(self):
            raise OSError("no connection")

        async def __aexit__(self, *_):
            pass

    bad = made("bad", "acme")
    bad.as_llm_tool = lambda: 1 / 0
    twins = Source(made("twin", "one"), made("twin", "two"), None, made("sourced", "acme"))
    acme = Pack("acme", "good", bad, Raises(), Stale(), Unbuilt, Unopened, twins)
    assert await use("good", [acme]) == ("acme.good", {"good", "sourced"})
    for cause in (
        "no list",
        "no server",
        "no client",
        "no connection",
        "ZeroDivision",
        "'twin'",
        "not a tool",
    ):
        assert caplog.text.count(cause) == 1, cause


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_process_wide_source_that_cannot_be_entered_is_left_out(use, caplog, hangs):
    class Unopened(Source):
        lifetime = "process"
        wait_seconds = 0.01

        def __init__(self):
            super().__init__(made("unopened", "acme"))

        async def __aenter__(self):
            if hangs:
                await asyncio.Event().wait()
            raise OSError("no connection")

        async def __aexit__(self, *_):
            raise AssertionError("It was never entered.")

    assert await use("good", [Pack("acme", "good", Unopened)]) == ("acme.good", {"good"})
    assert caplog.text.count("no answer in 0.01 s" if hangs else "no connection") == 1


async def test_a_refresh_that_hangs_is_waited_for_once(use, caplog):
    class Hangs(Source):
        wait_seconds = 0.01
        asked = 0

        async def refresh(self):
            self.asked += 1
            await asyncio.Event().wait()

    source = Hangs(made("kept", "acme"))
    assert await use("kept", [Pack("acme", source)]) == ("acme.kept", {"kept"})
    assert source.asked == 1 and "no answer in 0.01 s" in caplog.text


def test_a_required_table_needs_its_plugin_selected(site):
    site.install("acme", "")
    llm, table = ScriptedModel([]).llm(), {"acme": {"tools": {"shop": {"required": True}}}}
    refusal = r"\[acme.tools.shop\] is required, but the plugin 'acme' is not selected"
    with pytest.raises(ConfigError, match=refusal):
        Agent(llm, config=table)
    user_dir().mkdir(parents=True, exist_ok=True)
    (user_dir() / "config.toml").write_text("[acme.tools.shop]\nrequired = true")
    with pytest.raises(ConfigError, match=refusal):
        Agent.from_config(llm=llm, plugins=["base"])
    assert "acme" not in Agent.from_config(llm=llm, plugins=["base", "-acme"]).runtime.plugins.names
