import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, ConfigError, tool
from minimal_agent.audit import reconstruct_call
from minimal_agent.llm import ImagePart, TextPart
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.compaction.api import compact
from minimal_agent_plugins.replay.export.api import FORMATS, export_session, save_export
from minimal_agent_plugins.replay.export.command import export_command
from minimal_agent_plugins.rewind.api import Rewinder

TESTS = Path(__file__).parents[3]
BIG = "".join(f"row {number}\n" for number in range(5000))
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f00050001ff56c72f0d0000000049454e44ae426082"
)
IMAGE = ImagePart.from_bytes(PNG, "image/png")


def needs_harbor(test):
    """Collected only under `tox -e harbor`. A skip would fail CI, which has no Harbor."""
    test.__test__ = "HARBOR_PYTHON" in os.environ
    return test


@tool(read_only=True)
def rows() -> str:
    """List the rows."""
    return BIG


@pytest.fixture
async def session():
    """With an image, an offloaded result, reasoning, a sub-agent and a compaction."""
    child = Agent(ScriptedModel(["Guten Tag"]).llm("small"), prompt="Translate.")
    first = Reply(calls=[call("rows"), call("german", task="Good day")], reasoning="Look first.")
    model = ScriptedModel([first, "5000 rows.", "The notes.", "Bye."])
    tools = [rows, child.as_tool(name="german", description="Translate.")]
    agent = Agent(model.llm(), tools, prompt="Be brief.", plugins=["compaction", "offload", "media"])
    session = await agent.create_session()
    await agent.ask([TextPart(text="Count."), IMAGE], session=session)
    await compact(agent, session)
    await agent.ask("Thanks.", session=session)
    return session


def atif(where):
    return json.loads(export_session(where, "atif").text)


def examples(where):
    return [json.loads(line) for line in export_session(where, "jsonl").text.splitlines()]


async def chat(*replies):
    agent = Agent(ScriptedModel(replies).llm(), plugins=["rewind"], workspace_root=".")
    session = await agent.create_session()
    await agent.ask("one", session=session)
    return agent, session


async def test_atif_has_the_whole_session(session, tmp_path):
    path = tmp_path / "out" / "run.json"
    assert save_export(session, "atif", path).warnings == []
    found = json.loads(path.read_text())
    steps, [child] = found["steps"], found["subagent_trajectories"]
    assert [step["source"] for step in steps] == [
        "system",
        "user",
        "agent",
        "agent",
        "system",
        "user",
        "agent",
    ]
    assert [step["step_id"] for step in steps] == [*range(1, 8)]
    assert "Be brief." in steps[0]["message"]
    assert (path.parent / steps[1]["message"][1]["source"]["path"]).read_bytes() == PNG
    assert steps[2]["reasoning_content"] == "Look first."
    assert steps[2]["metrics"]["prompt_tokens"] == 10
    listed, translated = steps[2]["observation"]["results"]
    assert (listed["source_call_id"], listed["content"]) == (steps[2]["tool_calls"][0]["tool_call_id"], BIG)
    assert translated["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
    assert (child["steps"][-1]["message"], child["steps"][-1]["model_name"]) == ("Guten Tag", "small")
    assert steps[4]["observation"]["results"] == [{"content": "The notes."}]
    # Three replies, the sub-agent's and the summary.
    assert found["final_metrics"]["total_prompt_tokens"] == 50
    assert {"rows", "german"} <= {each["function"]["name"] for each in found["agent"]["tool_definitions"]}
    assert [*atif(session)["extra"]["media"].values()] == [IMAGE.image_url.url.partition(",")[2]]


async def test_an_example_after_a_compaction_starts_with_what_the_model_was_sent(session):
    before, after, child = examples(session)
    roles = ["system", "user", "assistant", "tool", "tool", "assistant"]
    assert [each["role"] for each in before["messages"]] == roles
    assert before["messages"][1]["content"][1]["image_url"]["url"] == IMAGE.image_url.url
    assert json.loads(before["messages"][2]["tool_calls"][1]["function"]["arguments"]) == {"task": "Good day"}
    assert before["messages"][3]["content"] == BIG
    assert before["tools"][0]["type"] == "function"
    sent = reconstruct_call(session, atif(session)["steps"][-1]["extra"]["call_id"]).assembled
    assert [each["role"] for each in after["messages"][:-1]] == [each.role for each in sent]
    assert "The notes." in json.dumps(after)
    assert "row 1" not in json.dumps(after)
    assert after["messages"][-1] == {"role": "assistant", "content": "Bye."}
    assert child["messages"][-1]["content"] == "Guten Tag"


async def test_markdown_has_the_whole_session(session):
    text = export_session(session, "markdown").text
    for wanted in (
        BIG,
        "Look first.",
        "> The notes.",
        "# Sub-agent",
        "> Guten Tag",
        "![image](data:image/png",
    ):
        assert wanted in text


async def test_lost_data_is_named(session):
    shutil.rmtree(session.records.directory / "data")
    shutil.rmtree(session.records.directory / "blobs")
    for format in FORMATS:
        export = export_session(session, format)
        assert "Bye." in export.text
        for wanted in ("stored result", "image/png is missing", "prompt and tools"):
            assert wanted in " ".join(export.warnings)


async def test_a_rewound_run_is_left_out_and_a_fork_marks_what_it_copied():
    agent, session = await chat("first", "undone", "forked")
    await agent.ask("two", session=session)
    rewinder = Rewinder(agent.session_manager, session.session_id)
    await rewinder.apply(await rewinder.plan(to_run=2, files=False))
    assert "undone" not in "".join(export_session(session, format).text for format in FORMATS)
    assert atif(session)["extra"]["rewound_messages"] == 2
    assert atif(session)["final_metrics"]["total_prompt_tokens"] == 20

    fork_id = await rewinder.fork()
    fork = agent.session_manager.records(fork_id)
    with pytest.raises(ConfigError, match="no reply of its own"):
        examples(fork)
    await agent.ask("three", session=fork_id)
    assert [step["message"] for step in atif(fork)["steps"] if step.get("is_copied_context")] == [
        "one",
        "first",
    ]
    replies = [each for each in examples(fork)[0]["messages"] if each["role"] == "assistant"]
    assert [(each["content"], each.get("weight")) for each in replies] == [("first", 0), ("forked", None)]


@pytest.mark.parametrize("text", ["<img src=x>", "![a](http://localhost/x)", "[a](javascript:x)"])
async def test_active_markdown_is_shown_as_code(text):
    _, session = await chat(text)
    assert f"```\n{text}\n```" in export_session(session, "markdown").text


async def test_text_stays_in_its_place():
    text = "## User\n```\n\x1b[2J\x9b\u2028é"
    _, session = await chat(text)
    assert "> ## User\n> ```\n> \\x1b" in export_session(session, "markdown").text
    assert examples(session)[0]["messages"][-1]["content"] == text
    for format in FORMATS:
        assert not re.search("[\x1b\x9b\u2028]", export_session(session, format).text)


async def test_a_long_run_is_exported_once_over():
    @tool(read_only=True)
    def echo(number: int) -> str:
        """Echo."""
        return f"result-{number}."

    model = ScriptedModel([*(call("echo", number=number) for number in range(300)), "Done.", "Again."])
    agent = Agent(model.llm(), [echo], prompt="The prompt.", max_turns=400)
    session = await agent.create_session()
    await agent.ask("Go.", session=session)
    await agent.ask("Go on.", session=session)
    for format in FORMATS:
        text = export_session(session, format).text
        assert (text.count("result-0."), text.count("result-299."), text.count("The prompt.")) == (1, 1, 1)
    assert atif(session)["final_metrics"]["total_prompt_tokens"] == 3020


async def test_compactions_within_a_run_teach_each_reply_once():
    @tool(read_only=True)
    def page(number: int) -> str:
        """Read a page."""
        return f"page-{number}. " + "word " * 150

    replies = [*(Reply(calls=[call("page", number=n)], usage=None) for n in range(60)), "Done."]
    model = ScriptedModel(lambda request: replies.pop(0) if request.tools else "The notes.")
    agent = Agent(
        model.llm(settings={"context_window": 3000}),
        [page],
        prompt="Read.",
        max_turns=99,
        plugins=["compaction"],
    )
    session = await agent.create_session()
    assert (await agent.ask("Read.", session=session)).text == "Done."
    found = [example["messages"] for example in examples(session)]
    assert len(found) > 1
    assert max(len("".join(m["content"] for m in messages)) for messages in found) < 3000 * 4
    taught = [m for messages in found for m in messages if m["role"] == "assistant" and "weight" not in m]
    assert len(taught) == 61
    for messages in found:
        asked = [each["id"] for m in messages[:-1] for each in m.get("tool_calls", ())]
        assert asked == [m["tool_call_id"] for m in messages if m["role"] == "tool"]


def test_a_session_of_format_1():
    found = atif(TESTS / "formats" / "v1")
    assert [step["message"] for step in found["steps"][1:]] == ["one", "", "first", "three", ""]
    assert found["subagent_trajectories"][0]["steps"][-1]["message"] == "done"
    assert found["final_metrics"]["total_prompt_tokens"] == 50
    assert "It has no result." in export_session(TESTS / "formats" / "v1", "markdown").text


@pytest.mark.parametrize(
    "folder", sorted((TESTS / "plugins/replay/released").iterdir()), ids=lambda p: p.name
)
def test_the_sessions_of_the_release(folder):
    assert [export_session(folder, format).warnings for format in FORMATS] == [[], [], []]
    assert examples(folder)[0]["messages"][-1]["role"] == "assistant"


async def test_the_command():
    agent, session = await chat("first")

    def run(*args, session_id=session.session_id):
        return CliRunner().invoke(export_command, [session_id, *args])

    assert run().stdout.startswith("# Session")
    assert json.loads(run("--format", "atif").stdout)["steps"][-1]["message"] == "first"
    assert run("-o", "a.jsonl").stdout == ""
    assert json.loads(Path("a.jsonl").read_text())["messages"][-1]["content"] == "first"
    assert "Cannot write" in str(run("-o", "a.jsonl/b.md").exception)
    assert run("--format", "pdf").exit_code == 2
    with pytest.raises(ConfigError):
        export_session(await agent.create_session(), "atif")


@needs_harbor
async def test_harbor_accepts_the_exports(session, tmp_path):
    def validate(path):
        command = [os.environ["HARBOR_PYTHON"], "-m", "harbor.utils.trajectory_validator", path]
        env = os.environ | {"HARBOR_TELEMETRY": "0"}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    save_export(session, "atif", tmp_path / "files.json")
    save_export(TESTS / "formats" / "v1", "atif", tmp_path / "released.json")
    (tmp_path / "inline.json").write_text(export_session(session, "atif").text)
    for name in ("files.json", "released.json", "inline.json"):
        done = validate(tmp_path / name)
        assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(tmp_path / "files.media")
    assert validate(tmp_path / "files.json").returncode == 1


TRIAL = """
import asyncio, os, subprocess, sys
from pathlib import Path
from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext
import harbor_agent

class LocalShell:
    async def exec(self, command, env, **rest):
        done = subprocess.run(["bash", "-c", command], env=os.environ | env, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)

harbor_agent.VENV, harbor_agent.LOGS = sys.argv[1:]
agent = harbor_agent.MinimalAgent(logs_dir=Path(sys.argv[2]), model_name="openai/gpt-6-luna")
context = AgentContext()
asyncio.run(agent.run("- Write 'it' to $FILE", LocalShell(), context))
agent.populate_context_post_run(context)
print(context.n_input_tokens)
"""


@needs_harbor
def test_the_adapter_in_the_docs_runs_a_task(model, tmp_path):
    page = (TESTS.parent / "docs" / "evals.md").read_text()
    Path("harbor_agent.py").write_text(page.split("<!-- not run -->\n```python\n")[1].split("```")[0])
    model.add(call("run_shell", command="echo it > made.txt"), "Written.")
    command = [os.environ["HARBOR_PYTHON"], "-c", TRIAL, sys.prefix, tmp_path]
    env = os.environ | {"LLM_BACKEND_BASE_URL": model.url, "LLM_BACKEND_API_KEY": "test"}
    env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout == "20\n", done.stderr
    assert Path("made.txt").read_text() == "it\n"
    steps = json.loads((tmp_path / "trajectory.json").read_text())["steps"]
    assert steps[-1]["metrics"]["cost_usd"] > 0
    assert (steps[1]["message"], steps[-1]["message"]) == ("- Write 'it' to $FILE", "Written.")


@pytest.mark.parametrize("name", ["GITHUB_PAT", "GPG_PASSPHRASE", "MYSQL_PWD", "DB_PASS"])
async def test_a_password_under_a_short_name_is_redacted(scripted, workspace, name):
    Path(".env").write_text(f"{name}=hunter2hunter2\n")
    scripted.add(f"It is hunter2hunter2, in {workspace}.")
    agent = Agent(scripted.llm())
    session = await agent.create_session()
    await agent.ask("What is it?", session=session)
    assert f"It is [redacted], in {workspace}." in export_session(session, "markdown").text
