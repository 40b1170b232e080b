"""What an agent is given is what it runs with."""

import pytest

from minimal_agent import Agent, ConfigError, Context, SessionConfigMismatchError
from minimal_agent.config import Config
from minimal_agent.context_sources import Placement
from minimal_agent.testing import call
from tests.support import add, drain


@pytest.mark.parametrize(
    "form", [dict, lambda given: Config.load(overrides=given)], ids=["mapping", "Config"]
)
async def test_config_gives_the_turns_the_prompt_and_the_plugins(scripted, workspace, form):
    (workspace / "prompt.md").write_text("You do sums.")
    scripted.add(call("add", a=1, b=1), call("add", a=2, b=2))
    settings = {"max_turns": 2, "prompt_file": "prompt.md", "plugins": ["ask_user"]}
    agent = Agent(scripted.llm(), [add], config=form(settings))
    assert (await agent.ask("Go.")).status == "max_turns"
    assert scripted.requests[0].messages[0].text.startswith("You do sums.")
    assert "ask_user" in agent.runtime.plugins.names


def test_an_argument_goes_over_config_and_a_file_changes_neither(scripted, workspace):
    agent = Agent(scripted.llm(), prompt="Given.", max_turns=3, config={"prompt": "Set.", "max_turns": 2})
    assert (agent.behavior_prompt, agent.spec.max_turns) == ("Given.", 3)
    (workspace / "minimal_agent.toml").write_text('prompt = "Found."\nmax_turns = 50')
    agent = Agent(scripted.llm(), config={"max_tool_calls": 5})
    assert (agent.spec.prompt, agent.spec.max_turns) == (None, 10)


@pytest.mark.parametrize("table", [{"model": "other"}, {"timeout": 5}])
def test_config_cannot_pretend_to_change_a_ready_model(scripted, table):
    with pytest.raises(ConfigError, match=rf"llm\.{next(iter(table))}.*from_config"):
        Agent(scripted.llm(), config={"llm": table})


class Source:
    placement = Placement.SESSION

    def __init__(self, name):
        self.name = name

    async def gather(self, session):
        return f"Gathered for {self.name}."


@pytest.mark.parametrize("way", ["ask", "run", "attach"])
async def test_a_session_takes_the_prompt_and_sources_of_the_agent_that_runs_it(scripted, way):
    a, b = (Agent(scripted.llm(), prompt=f"You are {name}.", context_sources=[Source(name)]) for name in "AB")
    scripted.add("One.", "Two.", "Three.")
    session = await a.create_session()
    await a.ask("First.", session=session)
    if way == "ask":
        await b.ask("Second.", session=session)
    elif way == "run":
        await drain(b, session.context, "Second.")
    else:
        async with await b.attach(session) as live:
            await live.post("Second.")
            await live.idle()
    await a.ask("Third.", session=session)
    first, second, third = (request.messages[0].text for request in scripted.requests)
    assert "You are A." in first and "Gathered for A." in first
    assert (second, third) == (
        first.replace("are A", "are B").replace("for A", "for B").replace('"A"', '"B"'),
        first,
    )


async def test_a_prompt_that_the_caller_gave_a_context_stays(scripted):
    scripted.add("One.")
    await drain(Agent(scripted.llm(), prompt="The agent's."), Context(behavior_prompt="The caller's."), "Go.")
    assert scripted.requests[0].messages[0].text == "The caller's."


async def test_an_agent_does_not_run_without_its_context_class(scripted):
    class Redacting(Context):
        pass

    session = await Agent(scripted.llm()).create_session()
    with pytest.raises(SessionConfigMismatchError, match="Redacting"):
        await Agent(scripted.llm(), context_cls=Redacting).ask("A secret.", session=session)
    assert list(session.context.session.transcript) == []
