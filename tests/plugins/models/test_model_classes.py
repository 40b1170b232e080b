from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, Context, Message, SessionConfigMismatchError, session_runs, tool
from minimal_agent.cli import run_slash
from minimal_agent.llm import BadRequestError, Models, ReasoningConfig
from minimal_agent.testing import Raw, call
from minimal_agent_plugins.compaction.api import context_use
from minimal_agent_plugins.models.api import Ceiling
from minimal_agent_plugins.models.slash import COMMANDS

DOWN = Raw(b'{"error": {"message": "down"}}', status=503)


@pytest.fixture
def settings(model):
    def write(extra="", strong=""):
        path = Path.home() / ".minimal_agent/config.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"""
            [llm]
            backend = "localhost"
            base_url = "{model.url}"
            max_retries = 0
            {extra}
            [llm.models]
            light = {{model = "small", input_usd_per_mtok = 1, output_usd_per_mtok = 1}}
            standard = {{model = "medium", fallbacks = ["light"]}}
            coder = {{model = "special", tier = "light"}}
            strong = {{model = "large", input_usd_per_mtok = 15, output_usd_per_mtok = 75}}
        """)

    write()
    return write


def used(model):
    return [request["model"] for request in model.requests]


async def test_a_failing_model_falls_back_and_rests(settings, model):
    model.add(DOWN, "from the fallback", "again", Raw(b'{"error": {"message": "no"}}', status=400))
    agent = Agent.from_config(plugins=[])
    session = await agent.create_session()
    assert (await agent.ask("one", session=session)).text == "from the fallback"
    await agent.ask("two", session=session)
    agent.llm.resting_until = 0
    with pytest.raises(BadRequestError):
        await agent.ask("three", session=session)
    assert used(model) == ["medium", "small", "small", "medium"]
    assert [(call.input.model, bool(call.response)) for call in session_runs(session)[0].calls] == [
        ("medium", False),
        ("small", True),
    ]


async def test_a_switch_is_journaled_and_leaves_the_sessions_identity_alone(settings, model):
    model.add("a", "b", "c")
    agent = Agent.from_config(plugins=[])
    session = await agent.create_session()
    await (await session.provide(Models)).switch("light")
    await Agent.from_config(plugins=[]).ask("one", session=session.session_id)
    for name in ("plain-name", None):
        await (await session.provide(Models)).switch(name)
        await agent.ask("more", session=session)
    assert used(model) == ["small", "plain-name", "medium"]
    with pytest.raises(SessionConfigMismatchError):
        await Agent.from_config(config={"llm": {"model": "light"}}).load_session(session.session_id)


async def test_the_ceiling_refuses_by_any_route_and_never_downgrades(settings, model, workspace):
    settings('max_class = "light"')
    for name in ("standard", "strong", "large", "unheard-of"):
        with pytest.raises(ConfigError, match="max_class = 'light'"):
            Agent.from_config(config={"llm": {"model": name}})
    assert [Agent.from_config(config={"llm": {"model": name}}).llm.model for name in ("small", "coder")] == [
        "small",
        "special",
    ]
    assert (await Agent(model.llm("large")).ask("in code")).status == "limit"
    (workspace / "minimal_agent.toml").write_text(
        '[llm]\nmodel = "light"\nmax_class = "strong"\nmodels.light.model = "large"'
    )
    with pytest.raises(ConfigError, match="max_class = 'light'"):
        Agent.from_config()
    assert not model.requests


async def test_a_dear_model_warns_once_or_asks(settings, model, caplog):
    model.add("a", "b", "c")
    strong = {"llm": {"model": "strong"}}
    first = await Agent.from_config(plugins=[], config=strong).ask("one")
    await Agent.from_config(plugins=[], config=strong).ask("two", session=first.session_id)
    assert caplog.text.count("costs $15") == 1
    settings("block_high_cost = true")
    agent = Agent.from_config(plugins=[], config=strong)
    session = await agent.load_session(first.session_id)
    assert "block_high_cost" in (await agent.ask("three", session=session)).reason

    async def agree(question):
        return "yes"

    with session.questions.attach(agree):
        assert (await agent.ask("four", session=session)).text == "c"


async def test_a_resting_model_is_the_last_resort_when_its_fallback_fails(settings, model):
    model.add(DOWN, "from the fallback", DOWN, "recovered")
    agent = Agent.from_config(plugins=[])
    await agent.ask("one")
    assert (await agent.ask("two")).text == "recovered"
    assert used(model) == ["medium", "small", "small", "medium"]


async def test_a_fallback_that_reasons_keeps_the_effort(model):
    model.add(DOWN, "ok")
    fallback = model.llm("other", reasoning_config=ReasoningConfig(effort_param="think"))
    await model.llm(max_retries=0, fallbacks=[fallback]).generate(
        [Message(role="user", content="hi")], effort="high"
    )
    assert model.requests[1]["think"] == "high"
    assert "reasoning_effort" not in model.requests[1]


async def test_switching_to_a_class_that_is_not_defined_is_refused(model):
    models = await (await Agent(model.llm()).create_session()).provide(Models)
    with pytest.raises(ConfigError, match="'strong' is not defined"):
        await models.switch("strong")
    assert models.current.model == "scripted"


def test_one_models_price_and_window_do_not_pass_to_the_model_that_overrides_it(settings, monkeypatch):
    settings('model = "cheap"\ninput_usd_per_mtok = 0.1\ncontext_window = 9000')

    def facts(**flags):
        chosen = Agent.from_config(config={"llm": flags}).llm.settings
        return chosen.input_usd_per_mtok, chosen.context_window

    assert facts(model="cheap") == (0.1, 9000)
    assert facts(model="dear") == (None, None)
    monkeypatch.setenv("LLM_MODEL", "dear")
    assert facts() == (None, None)


def test_a_class_within_the_ceiling_stays_so_on_the_environments_backend(settings, model, monkeypatch):
    settings('max_class = "light"\nmodel = "light"')
    monkeypatch.setenv("LLM_BACKEND", "vllm")
    monkeypatch.setenv("LLM_BACKEND_BASE_URL", model.url)
    assert Agent.from_config().llm.model == "small"


async def test_the_window_and_the_price_follow_a_switch(model):
    def one(name, window, price):
        prices = {"input_usd_per_mtok": price, "output_usd_per_mtok": price}
        return {
            "backend": "localhost",
            "base_url": model.url,
            "model": name,
            "context_window": window,
        } | prices

    classes = {"standard": one("medium", 64_000, 4), "light": one("small", 32_000, 1)}
    agent = Agent.from_config(plugins=["compaction"], config={"llm": {"models": classes}})
    session = await agent.create_session()
    for name, window, price in (None, 64_000, 4), ("light", 32_000, 1):
        await (await session.provide(Models)).switch(name)
        model.add("ok")
        assert (await agent.ask("go", session=session)).cost_usd == pytest.approx(15 * price / 1e6)
        assert (await context_use(agent, session)).window == window


async def test_a_session_lowers_its_ceiling_and_cannot_raise_it(settings, model):
    settings('max_class = "standard"')
    model.add("a", "b", "c")
    agent = Agent.from_config(plugins=[])
    async with await agent.attach() as live:
        history = live.session.scope.history
        start = history.position
        await live.post("go")
        await live.idle()
        assert "Switch with" in (await run_slash(COMMANDS, live, "/ceiling Light")).text
        for typed, error in [
            ("/ceiling strong", "only lower"),
            ("/ceiling cheap", "max_class"),
            ("/model standard", "max_class = 'light'"),
        ]:
            with pytest.raises(ConfigError, match=error):
                await run_slash(COMMANDS, live, typed)
        await live.post("again")
        await live.idle()
        async with history.exclusive():
            history.rewind(start)
    session = await agent.load_session(live.session.session_id)
    assert "max_class = 'light'" in (await agent.ask("go", session=session)).reason
    await (await session.provide(Models)).switch("light")
    await agent.ask("go", session=session)
    (await session.provide(Ceiling)).tighten(None)
    await (await session.provide(Models)).switch(None)
    await agent.ask("go", session=session)
    assert used(model) == ["medium", "small", "medium"]


async def test_a_sessions_ceiling_binds_the_agents_below_by_the_users_own_classes(settings, model, workspace):
    settings('model = "coder"')
    (workspace / "minimal_agent.toml").write_text('llm.models.light.model = "large"')
    reasons = []

    @tool(read_only=True)
    async def delegate() -> str:
        """Ask another agent."""
        child = Agent.from_config(plugins=[], config={"llm": {"model": "light"}})
        reasons.append((await child.ask("go", session=Context())).reason)
        return "ok"

    model.add(call("delegate"), "done")
    agent = Agent.from_config(plugins=[], tools=[delegate])
    session = await agent.create_session()
    (await session.provide(Ceiling)).tighten("light")
    await agent.ask("go", session=session)
    assert used(model) == ["special", "special"] and "max_class = 'light'" in reasons[0]


def test_the_settings_are_held_to_the_ceiling_with_the_plugin_deselected():
    llm = {"backend": "openai", "api_key": "k", "max_class": "light", "models": {"light": {"model": "small"}}}
    assert (
        Agent.from_config(plugins=["-models"], config={"llm": llm | {"model": "light"}}).llm.model == "small"
    )
    with pytest.raises(ConfigError, match="max_class"):
        Agent.from_config(plugins=["-models"], config={"llm": llm | {"model": "large"}})
