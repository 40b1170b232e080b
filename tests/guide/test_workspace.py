"""The built-in sources, skills and `spawn_agents`."""

import re
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from minimal_agent import Agent, Context, session_runs
from minimal_agent.audit import verify_session
from minimal_agent.context_sources import DirectoryTreeSource, GitStatusSource
from minimal_agent.testing import Raw, call
from minimal_agent.tools.builtin import ReadFile, SpawnAgents, SpawnAgentsInput
from tests.guide.support import Guarded, Weigh, converse, offered, sent
from tests.support import results


@pytest.fixture
def repository(workspace):
    subprocess.run(["git", "init", "-q"], check=True)
    (workspace / "AGENTS.md").write_text("Use tabs.")
    return workspace


def blocks(text):
    return re.findall(r'<context name="(\w+)">', text)


def write_skill(root, name, description):
    folder = root / ".minimal_agent/skills" / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(
        f"---\nname: {name}\ndescription: {description}\n---\n\nFold it twice.\n"
    )
    return folder


@pytest.mark.parametrize(
    ("options", "in_prompt", "in_message"),
    [
        ({}, {"directoryStructure"}, {"gitStatus", "agentsMd"}),
        ({"prompt": "Review."}, set(), {"agentsMd"}),
        ({"prompt": "Review.", "context_sources": [GitStatusSource()]}, set(), {"gitStatus"}),
        ({"context_sources": []}, set(), set()),
    ],
)
async def test_the_prompt_and_the_list_choose_the_sources(model, repository, options, in_prompt, in_message):
    await converse(model, "ok", workspace_root=repository, **options)
    system, message = sent(model)
    assert (set(blocks(system)), set(blocks(message))) == (in_prompt, in_message)
    assert options.get("prompt", "software engineer") in system
    assert str(repository) in system.partition("<workspace")[2].partition("<context")[0]


async def test_git_status_is_fresh_for_each_run(model, repository):
    model.add("a", "b")
    agent = Agent(model.llm(), [], workspace_root=repository)
    session = await agent.create_session()
    await agent.ask("one", session=session)
    (repository / "late.txt").touch()
    await agent.ask("two", session=session)
    assert ["late.txt" in text for text in (sent(model, 0)[-1], sent(model)[-1], sent(model)[0])] == [
        False,
        True,
        False,
    ]


async def test_the_tree_stops_at_its_depth(workspace):
    (workspace / "outer/inner/core").mkdir(parents=True)
    (workspace / "outer/inner/core/pit").touch()
    tree = await DirectoryTreeSource(max_depth=2).gather(Context(workspace_root=workspace).session)
    assert [name in tree for name in ("outer", "inner", "pit")] == [True, True, False]


async def test_a_session_may_have_a_workspace_of_its_own(model, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    model.add("a", "b")
    agent = Agent(model.llm(), [])
    session = await agent.create_session(workspace_root=tmp_path)
    await agent.ask("one", session=session)
    await agent.ask("two", session=session.session_id)
    assert all("Use tabs." in sent(model, index)[1] for index in (0, 1))


async def test_a_skill_is_listed_first_and_loaded_on_demand(model, workspace):
    write_skill(workspace, "fold", "Folds paper.")
    (workspace / "deep").mkdir()
    await converse(model, call("skill", skill="fold", args="A4"), "ok", workspace_root=workspace / "deep")
    system = sent(model)[0]
    assert "availableSkills" in blocks(system)
    assert ("Folds paper." in system, "Fold it twice." in system) == (True, False)
    assert "Fold it twice." in results(model.requests[1])[0]


async def test_a_projects_skill_shadows_the_users(model, workspace):
    write_skill(Path.home(), "fold", "The user's way.")
    write_skill(Path.home(), "cut", "Cuts paper.")
    write_skill(workspace, "fold", "This project.")
    await converse(model, "ok", workspace_root=workspace)
    assert [text in sent(model)[0] for text in ("This project.", "Cuts paper.", "The user")] == [
        True,
        True,
        False,
    ]


async def test_a_user_skills_own_files_can_be_read(model, workspace):
    notes = write_skill(Path.home(), "fold", "Folds paper.") / "notes.md"
    notes.write_text("Crease firmly.")
    replies = call("skill", skill="fold"), call("read_file", file_path=str(notes)), "ok"
    await converse(model, *replies, tools=[ReadFile(workspace_root=workspace)], workspace_root=workspace)
    assert "Crease firmly." in results(model.requests[-1])[1]


async def test_the_skill_tool_needs_skills_a_workspace_and_consent(model, workspace):
    await converse(model, "ok", workspace_root=workspace)
    write_skill(workspace, "fold", "Folds paper.")
    await converse(model, "ok")
    await converse(model, "ok", workspace_root=workspace, enable_skills=False)
    await converse(model, "ok", workspace_root=workspace)
    assert [offered(model, index) for index in range(4)] == [[], [], [], ["skill"]]
    assert "Folds paper." not in sent(model, 2)[0]


def spawner(model, workspace, *tools):
    pool = {each.name: each for each in tools}
    pool["spawn_agents"] = SpawnAgents(llm=model.llm(), available_tools=pool, workspace_root=workspace)
    return pool["spawn_agents"]


async def test_sub_agents_are_isolated_labelled_and_fail_alone(model, workspace):
    def work(request):
        names = sorted(each["function"]["name"] for each in request["tools"])
        assert "begin" not in str(request["messages"][1:])
        broken = request["messages"][1]["content"].startswith("break")
        return Raw(b'{"error": {"message": "unwell"}}', status=400) if broken else f"had {'+'.join(names)}"

    agents = [{"task": "all"}, {"task": "some", "tools": ["weigh"]}, {"task": "break"}]
    tool = spawner(model, workspace, Weigh(), Guarded())
    session = await converse(model, call("spawn_agents", agents=agents), work, work, work, "ok", tools=[tool])
    assert re.fullmatch(
        r"\[Sub-agent 1: all]\s+had guarded\+weigh\W+\[Sub-agent 2: some]\s+had weigh\W+"
        r"\[Sub-agent 3: break]\s+ERROR: \w+: .*unwell.*",
        results(model.requests[-1])[0],
        re.DOTALL,
    )
    children = session_runs(session)[0].calls[0].spawned_agents
    assert {each.task: each.status for each in children} == {
        "all": "completed",
        "some": "completed",
        "break": "error",
    }
    assert (session.usage.total_tokens, verify_session(session).verified) == (60, 5)


async def test_a_deny_all_callback_stops_a_spawned_agent(model, workspace):
    replies = call("spawn_agents", agents=[{"task": "try"}]), call("guarded", parcel="a"), "could not", "ok"
    tool = spawner(model, workspace, Guarded())
    await converse(model, *replies, tools=[tool], run={"permission_callback": lambda *_: False})
    assert results(model.requests[2])[0].startswith("permission denied:")


@pytest.mark.parametrize(
    "agents", [[], [{"task": "t"}] * 11, [{"task": "t", "max_turns": 0}], [{"task": "t", "max_turns": 201}]]
)
def test_the_number_of_sub_agents_and_their_turns_are_bounded(agents):
    with pytest.raises(ValidationError):
        SpawnAgentsInput(agents=agents)
