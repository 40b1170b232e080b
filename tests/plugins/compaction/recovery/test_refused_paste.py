"""A long message that is refused before anything is sent."""

import json
from pathlib import Path

import pytest

from minimal_agent import Agent
from minimal_agent.audit import verify_session
from minimal_agent_plugins.compaction.api import TooBigError
from minimal_agent_plugins.replay.api import replay

PASTE = "log line " * 12_000


def capped(model, tokens):
    return Agent(model.llm(), prompt="Help.", config={"budget": {"owner_daily_tokens": tokens}})


def sent(model):
    return [each.text for each in model.requests[-1].messages[1:]]


@pytest.mark.parametrize(
    ("cap", "paste"), [(100_000, PASTE), (2000, PASTE), (2000, PASTE[:3000])], ids=range(3)
)
async def test_later_messages_are_answered(scripted, caplog, cap, paste):
    scripted.add("Hello.", "Again.")
    agent = capped(scripted, cap)
    first = await agent.ask(paste, owner="ada")
    assert (first.status, len(scripted.requests)) == ("limit", 0)
    for expected in ("Hello.", "Again."):
        result = await agent.ask("hi", owner="ada", session=first.session_id)
        assert result.output == expected and "left out" in sent(scripted)[0]
    assert result.messages[0].text == paste and caplog.text.count("A cap refused") == 1
    session = await agent.load_session(first.session_id, owner="ada")
    assert verify_session(session).problems == [] and (await replay(agent, session)).ok


@pytest.mark.parametrize("message", [None, "Go on."])
async def test_under_a_raised_cap_it_is_answered_whole(scripted, message):
    scripted.add("Read.")
    chat = {"owner": "ada", "session": (await capped(scripted, 100_000).ask(PASTE, owner="ada")).session_id}
    assert (await capped(scripted, 100_000).ask(None, **chat)).status == "limit"
    assert (await capped(scripted, 1).ask("hi", **chat)).status == "limit"
    assert (await capped(scripted, 500_000).ask(message, **chat)).output == "Read."
    assert PASTE in sent(scripted)[0]


async def test_in_a_larger_window_it_is_answered_whole(scripted):
    scripted.add("Read.")
    small, large = (
        Agent(scripted.llm(settings={"context_window": n}), plugins=["compaction"]) for n in (5000, 500_000)
    )
    with pytest.raises(TooBigError) as failure:
        await small.ask(PASTE)
    assert (await large.ask(None, session=failure.value.session_id)).output == "Read."
    assert PASTE in sent(scripted)[0]


def test_the_run_command_goes_on_under_a_raised_cap(cli, model):
    settings = Path.home() / ".minimal_agent/config.toml"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text("[budget]\nrun_tokens = 60_000")
    first = json.loads(cli("run", "--json", input=PASTE).stdout)
    assert first["status"] == "limit"
    settings.write_text("[budget]\nrun_tokens = 500_000")
    model.add("Read.")
    assert cli("run", "--session", first["session_id"]).stdout == "Read.\n"
    assert PASTE.strip() in json.dumps(model.requests[0]["messages"])
