"""A lasting answer reaches no further than the person was shown."""

import json
from pathlib import Path

import pytest

from minimal_agent import Agent, SessionManager, tool
from minimal_agent.config import user_dir
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import Access
from minimal_agent.tools.builtin import RunShell, WriteFile

REFUND = call("refund", amount=5)


@tool(needs_permission=True)
def refund(amount: int) -> str:
    """Pay money back."""
    return "refunded"


async def asked(tools, calls, answer="no", **arguments):
    """The questions that a new session puts, when each gets this answer."""
    questions = []

    async def answerer(question):
        questions.append(question)
        return answer if answer in question.choices else "yes"

    agent = Agent(ScriptedModel([*calls, "Done."]).llm(), tools, **arguments)
    session = await agent.create_session()
    with session.questions.attach(answerer):
        await agent.ask("Go.", session=session)
    return questions


async def test_with_no_workspace_always_is_not_offered(tmp_path):
    [question] = await asked([refund], [REFUND], "always")
    assert await asked([refund], [REFUND], name="other", session_manager=SessionManager(base_dir=tmp_path))
    assert question.choices == ("yes", "session", "no")
    assert len(await asked([refund], [REFUND, REFUND], "session")) == 1


async def test_always_to_an_agents_own_tool_holds_for_that_agent_and_store(workspace, tmp_path, cli):
    here = {"name": "shop", "workspace_root": workspace}
    await asked([refund], [REFUND], "always", **here)
    assert not await asked([refund], [REFUND], **here)
    assert await asked([refund], [REFUND], **here | {"name": "bank"})
    assert await asked([refund], [REFUND], **here, session_manager=SessionManager(base_dir=tmp_path))
    assert "refund agent: shop" in cli("grants", "list").stdout


async def test_the_question_says_what_else_the_answer_covers(workspace):
    calls = [REFUND, call("write_file", file_path="a", content=""), call("run_shell", command="touch b")]
    tools = [refund, WriteFile(), RunShell()]
    paying, writing, running = await asked(tools, calls, workspace_root=workspace)
    assert paying.text.endswith("covers every refund call with any arguments.")
    assert f'all edits in {workspace} for this session. "Always" allows write_file there' in writing.text
    assert running.labels["always"].startswith("this same command")


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (WriteFile, call("write_file", file_path="a", content="")),
        (RunShell, call("run_shell", command="true", write=True)),
    ],
)
async def test_an_answer_for_one_folder_does_not_hold_in_another(kind, step, workspace, tmp_path):
    await asked([kind()], [step], "always", workspace_root=workspace)
    (workspace / "a").unlink(missing_ok=True)
    assert not await asked([kind()], [step], workspace_root=workspace)
    assert await asked([kind(tmp_path)], [step], workspace_root=workspace)


async def test_an_answer_for_the_workspaces_files_does_not_hold_outside_it(workspace, tmp_path):
    export = tool(name="export", needs_permission=True)(lambda path: "exported")
    export.accesses = lambda args, ctx: [Access("write", args.path, workspace)]
    (workspace / "link").symlink_to(tmp_path)
    calls = [call("export", path=path) for path in ("a", "b", f"{tmp_path}/c", "link/c", "link/d")]
    questions = await asked([export], calls, "session", workspace_root=workspace)
    covered = [question.text.rpartition(" on ")[2] for question in questions]
    assert covered == [f"any file in {workspace}.", f"{tmp_path}/c.", f"{tmp_path}/d."]


async def test_a_file_of_format_1_opens_whole_and_holds_only_in_its_workspaces(workspace, cli):
    stored = [
        {"workspace": "", "tool": "refund", "target": ""},
        {"workspace": str(workspace), "tool": "refund", "target": ""},
        {"workspace": str(workspace), "tool": "write_file", "target": ""},
    ]
    Path(user_dir()).mkdir(exist_ok=True)
    (user_dir() / "grants.json").write_text(json.dumps({"format": 1, "grants": stored}))
    assert len(json.loads(cli("grants", "list", "--all", "--json").stdout)) == 3
    calls = [REFUND, call("write_file", file_path="a", content="")]
    assert not await asked([refund, WriteFile()], calls, workspace_root=workspace)
    assert await asked([refund], [REFUND])
