"""What the default coding agent is always sent."""

import json
import re

import pytest

from minimal_agent import Agent
from minimal_agent_plugins.replay.api import assert_replays

BUDGET = 3500


def tokens(text):
    """One for each word of up to 8 letters, each 3 digits, each 3 signs in a row and each line break."""
    return len(re.findall(r"[A-Za-z]{1,8}|\d{1,3}|[^A-Za-z\d\s]{1,3}|\n", text))


async def attended(agent):
    async def answer(question):
        return "yes"

    session = await agent.create_session()
    with session.questions.attach(answer):
        await agent.ask("go", session=session)
    return session


async def test_the_prompt_and_all_schemas_keep_to_their_budget(model, workspace):
    skill = workspace / ".minimal_agent/skills/fold/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: fold\ndescription: Folds.\n---\nFold.")
    model.add("ok")
    await attended(Agent.from_config(llm=model.llm(), plugins=["standard"]))
    (request,) = model.requests
    names = {each["function"]["name"] for each in request["tools"]}
    assert {"read_file", "run_shell", "web_fetch", "remember", "spawn_agents", "ask_user", "skill"} <= names
    assert "read_result" in names  # from the start, so that a long result does not change the tools
    assert tokens(request["messages"][0]["content"] + json.dumps(request["tools"])) < BUDGET


@pytest.mark.parametrize(("plugins", "has_rules"), [(["standard"], True), ([], False)])
async def test_an_agent_with_a_shell_is_told_the_truth_about_it(scripted, workspace, plugins, has_rules):
    scripted.add("ok")
    config = {"environment": {"sandbox": "none"}}
    await Agent(scripted.llm(), plugins=plugins, config=config, workspace_root=workspace).ask("go")
    system = scripted.requests[0].messages[0].text
    assert ["not in a full sandbox" in system, "only when the user asks" in system] == [has_rules] * 2


async def test_ask_user_is_offered_only_while_somebody_is_there(scripted):
    scripted.add("a", "b")
    agent = Agent(scripted.llm(), plugins=["ask_user"])
    session = await attended(agent)
    await agent.ask("again", session=session.session_id)
    assert [[tool.name for tool in each.tools] for each in scripted.requests] == [["ask_user"], []]
    assert assert_replays(agent, session).matched == 2
