"""What goes ahead unasked, what an answer covers, and changing the mode."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, Role, SessionManager
from minimal_agent.audit import verify_session
from minimal_agent.cli import run_slash
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.environment.api import Environment, enforces_read_only
from minimal_agent_plugins.permissions.api import Modes
from minimal_agent_plugins.permissions.slash import COMMANDS


def shell(command, **more):
    return call("run_shell", command=command, **more)


def write(path):
    return call("write_file", file_path=path, content="one")


class Chat:
    """A session, and a person who gives these answers."""

    async def open(self, *turns, owner=None, sandbox="auto", **permissions):
        self.model = ScriptedModel([step for calls in turns for step in (*calls, "Done.")])
        config = {"permissions": permissions, "environment": {"sandbox": sandbox}}
        self.agent = Agent(
            self.model.llm(), plugins=["files", "shell"], config=config, workspace_root=Path.cwd()
        )
        self.session = await self.agent.create_session(owner=owner)
        self.modes = await self.session.provide(Modes)
        self.asked = []
        if sandbox == "auto" and not await enforces_read_only(await self.session.provide(Environment)):
            pytest.skip("no sandbox enforces read-only here")
        return self

    async def turn(self, *answers, **options):
        answers, before = list(answers), len(self.session.context.store)

        async def answer(question):
            self.asked.append(question)
            return answers.pop(0)

        with self.session.questions.attach(answer):
            await self.agent.ask("Go.", session=self.session, owner=self.session.owner, **options)
        assert not answers
        return [each.text for each in list(self.session.context.store)[before:] if each.role is Role.TOOL]


SNEAKY = shell("echo 'echo ran; : > made' | sh")


@pytest.mark.parametrize("mode", ["ask", "read-only", "plan"])
async def test_a_command_runs_unasked_and_cannot_write(mode, workspace):
    chat = await Chat().open([SNEAKY], mode=mode)
    [result] = await chat.turn()
    assert result.startswith("ran") and not chat.asked and not (workspace / "made").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"sandbox": "none"},
        {"ask": ["run_shell"]},
        {"deny": ["read_file"]},
        {"ask": [{"command": "sh"}]},
        {"deny": [{"tool": "read_*", "path": "private"}]},
    ],
)
async def test_some_commands_still_ask(settings, workspace):
    chat = await Chat().open([SNEAKY], **settings)
    await chat.turn("yes")
    assert (workspace / "made").exists()


@pytest.mark.parametrize(("mode", "agrees"), [("ask", True), ("ask", False), ("read-only", True)])
async def test_a_callback_is_always_consulted(mode, agrees, workspace):
    chat, seen = await Chat().open([SNEAKY], mode=mode), []
    [result] = await chat.turn(permission_callback=lambda name, _: seen.append(name) or agrees)
    assert seen == ["run_shell"] and result.startswith("ran") == agrees
    assert (workspace / "made").exists() == (agrees and mode == "ask")


async def test_read_only_mode_is_lifted_by_no_rule_or_answer(workspace):
    calls = [SNEAKY, shell("touch made", write=True), shell("ls", network=True)]
    chat = await Chat().open(calls, mode="read-only", allow=["*"], ask=[{"command": "sh"}])
    ran, *refused = await chat.turn("yes")
    assert ran.startswith("ran") and all("the mode is read-only" in each for each in refused)
    assert not (workspace / "made").exists()
    bare = await Chat().open([], mode="read-only", sandbox="none")
    await bare.turn()
    assert "run_shell" not in [each.name for each in bare.model.requests[0].tools]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([], [True, False, False]),
        ([{"host": "*"}], [True, False, False]),
        (["run_shell:network"], [True, True, False]),
        ([{"tool": "run_shell", "path": "../other"}], [True, False, True]),
        (["*"], [True, True, True]),
    ],
)
async def test_allowing_the_shell_does_not_open_the_sandbox(workspace, more, expected):
    (other := workspace.parent / "other").mkdir()
    asks = [{"write": True}, {"network": True}, {"outside": [str(other)]}]
    chat = await Chat().open([shell("echo ran", **each) for each in asks], allow=["run_shell", *more])
    results = await chat.turn(*["no"] * expected.count(False))
    assert [each.startswith("ran") or "\nran\n" in each for each in results] == expected


async def test_a_whole_job_takes_two_approvals_that_reach_no_further(workspace, tmp_path):
    await asyncio.to_thread(subprocess.run, ["git", "init", "-q"], check=True)
    job = [
        shell("git status"),
        write("a"),
        call("edit_file", file_path="a", old_string="one", new_string="2"),
    ]
    job += [shell("git add a", write=True), shell("git -c user.name=a -c user.email=a@b.c commit -m fixed")]
    chat = await Chat().open(job, [shell("ls", network=True), shell("ls", outside=[str(tmp_path)])])
    assert "fixed" in (await chat.turn("session", "session"))[-1]
    assert [each.labels["session"] for each in chat.asked] == [
        "edits in the workspace, for this session",
        "sandboxed commands, for this session",
    ]
    await chat.turn("no", "no")


async def test_always_covers_a_prefix_and_says_so(workspace):
    lines = ["git init a", "git init b", "git init c; touch x"]
    chat = await Chat().open([shell(each, write=True) for each in lines])
    await chat.turn("always", "no")
    assert 'start with "git init"' in chat.asked[0].text
    assert (workspace / "b").exists() and not (workspace / "c").exists()


async def test_always_covers_each_prefix_of_a_list(workspace):
    lines = ["git init a && git -v", "git init b && git version 2>&1 | tail -1", "git version; git init c"]
    chat = await Chat().open([shell(each, write=True) for each in [*lines, "git init d && git gc"]])
    await chat.turn("yes", "always", "no")
    assert 'start with "git init" or "git version"' in chat.asked[1].text
    assert (workspace / "c").exists() and not (workspace / "d").exists()


@pytest.mark.parametrize("answer", ["session", "always"])
async def test_a_command_that_discards_work_asks_under_a_grant_but_not_in_auto(answer, workspace):
    (workspace / "mine").touch()
    clean = shell("git version && git clean -fx mine", write=True)
    chat = await Chat().open(
        [shell("git init -q && git version && git clean -n", write=True), clean], [clean]
    )
    await chat.turn(answer, "no")
    assert "no rewind brings back" in chat.asked[1].text and chat.asked[1].choices == ("yes", "no")
    assert (workspace / "mine").exists()
    await chat.modes.set("auto")
    [result] = await chat.turn()
    assert "Removing mine" in result and not (workspace / "mine").exists()


@pytest.mark.parametrize("change", ["touch() { :; }", "export PATH=$PWD:$PATH"])
async def test_a_prefix_rule_ends_when_its_words_may_mean_something_else(change, workspace):
    calls = [shell(each, write=True) for each in ("touch a", change, "touch b")]
    chat = await Chat().open(calls, allow=[{"command": "touch"}])
    await chat.turn("yes", "no")
    assert (workspace / "a").exists() and "changed this shell" in chat.asked[1].text


async def test_a_denied_command_leaves_the_tool_and_the_others():
    calls = [shell("ls | git push"), shell("echo fine"), shell("git $X")]
    chat = await Chat().open(calls, mode="auto", deny=[{"tool": "run_shell", "command": "git push"}])
    denied, fine, _ = await chat.turn("no")
    assert "permissions.deny" in denied and fine == "fine"


async def test_a_refusals_words_reach_the_model():
    chat = await Chat().open([write("a")], sandbox="none")
    [result] = await chat.turn("no, put it in the other file")
    assert result.startswith("permission denied") and "put it in the other file" in result


async def test_a_change_of_mode_holds_is_told_and_keeps_the_prefix(workspace):
    chat = await Chat().open([], [write("a")], [write("b")], sandbox="none")
    await chat.turn()
    for mode in ("read-only", "auto"):
        await chat.modes.set(mode)
        await chat.turn()
        assert any(f"mode is now {mode}" in each.text for each in chat.model.requests[-2].messages)
    assert not (workspace / "a").exists() and (workspace / "b").exists()
    first, *_, last = chat.model.requests
    assert first.tools == last.tools and last.messages[0] == first.messages[0]
    fork = SessionManager().fork_session(chat.session.view)
    for session_id, mode in ((chat.session.session_id, "auto"), (fork, "ask")):
        assert (await (await chat.agent.load_session(session_id)).provide(Modes)).current == mode


@pytest.mark.parametrize("limit", [{"mode": "ask"}, {"mode": "plan"}, {"owner": "alice"}])
async def test_the_mode_stays_within_the_settings(limit):
    chat = await Chat().open(sandbox="none", **limit)
    with pytest.raises(ConfigError, match="allow"):
        await chat.modes.set("auto")
    assert {await chat.modes.cycle() for _ in range(3)} == {"ask", "plan"}


async def test_nothing_is_written_until_the_plan_is_approved(workspace):
    plan = call("present_plan", plan="Write b.")
    chat = await Chat().open([write("a"), plan, write("a"), plan, write("b")], sandbox="none", allow=["*"])
    await chat.modes.set("plan")
    early, sent_back, *_ = await chat.turn("Test it too", "auto")
    assert "mode is plan" in early and "not approved" in sent_back and "Test it too" in sent_back
    assert not (workspace / "a").exists() and (workspace / "b").exists() and chat.modes.current == "auto"
    assert any("mode is now plan" in each.text for each in chat.model.requests[0].messages)
    assert verify_session(chat.session).problems == []


async def test_permissions_shows_each_rows_command():
    chat = await Chat().open([shell("echo one"), shell("echo two")], sandbox="none")
    await chat.turn("session", "session")
    async with await chat.agent.attach(chat.session.session_id) as live:
        shown = (await run_slash(COMMANDS, live, "/permissions")).text
        assert "echo one" in shown and "echo two" in shown
        assert "**plan**" in (await run_slash(COMMANDS, live, "/mode plan")).text
