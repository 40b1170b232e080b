"""Skills, pipelines, views and agents that come in a plugin's package."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, ConfigError, PluginError, hookimpl
from minimal_agent.config import trust
from minimal_agent.testing import call
from minimal_agent_plugins.pipelines.command import pipeline
from minimal_agent_plugins.team.command import agents

SKILL = "---\nname: tally\ndescription: {}\n---\nRun scripts/tally.sh."
FILES = {
    "skills/tally/SKILL.md": SKILL.format("Count the packaged way."),
    "skills/tally/notes.md": "Count twice.",
    "skills/tally/scripts/tally.sh": 'echo "counted $((40 + 2))"',
    "pipelines/double.yaml": "description: Packaged.\nsteps:\n  - transform: 21 * 2",
    "views/total.yaml": "template: 'Packaged {{ data }}'",
    "agents.toml": '[agents.clerk]\ndescription = "Keeps books."\nprompt_file = "clerk.md"\nmax_turns = 7',
    "clerk.md": "You are the clerk.",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def package(site):
    def install(name="books", files=FILES):
        folder = site.folder / f"{name}_content"
        write(folder, files)
        site.install(
            name,
            f"""
            from pathlib import Path
            from minimal_agent import hookimpl

            @hookimpl
            def register_resources():
                return [Path({str(folder)!r})]
            """,
        )
        return folder

    return install


async def results(agent, scripted, *calls):
    scripted.add(*calls, "Done.")
    await agent.ask("Go.")
    return [each.text for each in scripted.requests[-1].messages if each.tool_call_id]


async def test_a_skills_files_are_read_and_its_script_runs_but_they_cannot_be_changed(package, scripted):
    skill = package() / "skills/tally"
    agent = Agent.from_config(llm=scripted.llm(), config={"permissions": {"mode": "auto"}})
    loaded, notes, ran, _, doubled = await results(
        agent,
        scripted,
        call("skill", skill="tally"),
        call("read_file", file_path=f"{skill}/notes.md"),
        call("run_shell", command=f"sh {skill}/scripts/tally.sh"),
        call("run_shell", command=f"echo changed > {skill}/notes.md"),
        call("pipeline_double"),
    )
    assert str(skill) in loaded and "Count twice." in notes and "counted 42" in ran and "42" in doubled
    assert (skill / "notes.md").read_text() == "Count twice."


@pytest.mark.parametrize("replaced", [False, True])
async def test_the_workspaces_own_content_wins(package, scripted, workspace, replaced):
    package()
    own = {
        "skills/tally/SKILL.md": SKILL.format("Count the local way."),
        "pipelines/double.yaml": "description: Local.\nsteps:\n  - transform: 1",
        "views/total.yaml": "template: 'Local {{ data }}'",
    }
    write(workspace / ".minimal_agent", own if replaced else {})
    trust(workspace / ".minimal_agent/pipelines/double.yaml", own["pipelines/double.yaml"].encode())
    agent, cards = Agent.from_config(llm=scripted.llm()), []
    session = await agent.create_session()
    session.context.events.listen(lambda event: event.type == "present" and cards.append(event.markdown))
    scripted.add(call("present", data=1, view="total"), "Done.")
    await agent.ask("Go.", session=session)
    word = "Local" if replaced else "Packaged"
    assert cards == [f"{word} 1"]
    assert f"Count the {word.lower()} way." in "".join(each.text for each in scripted.requests[0].messages)
    (row,) = json.loads(CliRunner().invoke(pipeline, ["list", "--json"]).output)
    assert (row["description"], row["plugin"]) == (f"{word}.", "" if replaced else "books")


@pytest.mark.parametrize("file", ["double.yaml", "Double.yml"])
async def test_an_untrusted_pipeline_does_not_replace_a_plugins(package, scripted, workspace, caplog, file):
    package()
    write(workspace / ".minimal_agent/pipelines", {file: "steps:\n  - transform: 1"})
    agent = Agent.from_config(llm=scripted.llm(), config={"permissions": {"mode": "auto"}})
    assert "42" in (await results(agent, scripted, call("pipeline_double")))[0]
    assert f"{file} is ignored" in caplog.text


def test_an_agent_is_over_the_general_settings_and_under_the_users_table_for_it(package, scripted):
    package()
    write(Path.home(), {".minimal_agent/config.toml": 'prompt = "General."\n[agents.clerk]\nmax_turns = 3'})
    clerk = Agent.from_config("Clerk", llm=scripted.llm())
    assert (clerk.spec.prompt, clerk.spec.max_turns) == ("You are the clerk.", 3)
    listed = json.loads(CliRunner().invoke(agents, ["list", "--json"]).output)
    assert {"name": "clerk", "archived": False, "plugin": "books"} in listed


async def test_a_team_delegates_to_a_packaged_agent(package, scripted):
    package()
    write(Path.home(), {".minimal_agent/config.toml": '[team]\nmembers = ["default", "clerk"]'})
    scripted.add("Hello.")
    await Agent.from_config(llm=scripted.llm()).ask("Hi.")
    request = scripted.requests[0]
    assert "Keeps books." in str(request.tools) + "".join(each.text for each in request.messages)


def test_a_deselected_plugin_brings_nothing(package, scripted):
    package()
    names = {each.name for each in Agent.from_config(llm=scripted.llm(), plugins=["-books"]).tools}
    assert not names & {"skill", "pipeline_double", "present"}
    with pytest.raises(ConfigError, match="No agent 'clerk'"):
        Agent.from_config("clerk", llm=scripted.llm(), plugins=["-books"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pipelines/bad.yaml", "steps: ["),
        ("pipelines/bad.yaml", "steps:\n  - call: absent"),
        ("pipelines/bad.yaml", "steps:\n  - call: bad"),
        ("pipelines/double.yaml", "steps:\n  - transform: 1"),
        ("views/bad.yaml", "view: hologram"),
        ("agents.toml", "[agents.default]\nmax_turns = 1"),
        ("agents.toml", "max_turns = 1"),
        ("agents.toml", "[agents.clerk]\nmax_turns = 1"),
    ],
)
def test_a_bad_file_costs_only_itself_and_names_its_plugin(package, scripted, caplog, name, text):
    package()
    package("faulty", {name: text})
    clerk = Agent.from_config("clerk", llm=scripted.llm())
    names = {each.name for each in clerk.tools}
    assert {"pipeline_double", "present", "skill"} <= names and "pipeline_bad" not in names
    assert clerk.spec.max_turns == 7
    assert caplog.text.count("content of the plugin 'faulty' is skipped") == 1


@pytest.mark.parametrize(("folder", "problem"), [("text", "not a Path"), (Path("absent"), "not a folder")])
def test_what_is_no_folder_of_content_is_refused(scripted, folder, problem):
    class Mistaken:
        @hookimpl
        def register_resources(self):
            return [folder]

    with pytest.raises(PluginError, match=problem):
        Agent(scripted.llm(), plugins=[Mistaken()])
