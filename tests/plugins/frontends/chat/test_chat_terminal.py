"""The real command on a pseudo-terminal, read through a terminal emulator."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from minimal_agent.testing import Reply, call
from tests.support import results, stalled
from tests.terminal import Terminal

READY = "Type your answer"


@pytest.fixture
def chat(model):
    with ExitStack() as opened:
        yield lambda *args: opened.enter_context(Terminal(model.env, "chat", *args))


def test_a_chat_with_an_approval_across_a_restart_and_a_rewind(chat, model, workspace):
    model.add(
        Reply("**Hello** there", reasoning="Be kind."),
        call("write_file", file_path="a.txt", content="A"),
        "Written.",
    )
    first = chat()
    first.see("context ")
    first.type("hi\x1b\rall\r")
    first.see("Hello there")
    assert "Be kind." in first.text
    assert model.requests[0]["messages"][-1]["content"].startswith("hi\nall")
    first.type("write it\r")
    first.see(READY)
    first.process.kill()
    first.process.wait()

    second = chat("--session", re.search(r"session (\S+)", first.text)[1])
    second.see(READY)
    assert "Hello there" in second.text and "Allow write_file?" in second.text
    assert not (workspace / "a.txt").exists()
    second.type("y\r")
    second.see("Written.")
    assert (workspace / "a.txt").read_text() == "A"

    second.type("!ls a.txt; echo $((6 * 7)) listed\r")
    second.see("42 listed")
    second.type("/rew")
    second.see("Go back, files included")
    second.type("\t 2\r")
    second.see("Confirm with")
    assert (workspace / "a.txt").exists()
    second.type("/rewind yes\r")
    second.see("takes it back")
    second.see("Rewound.")
    second.see("Not sent, since it ran before a rewind: !ls a.txt")
    assert not (workspace / "a.txt").exists()
    second.type("/quit\r")
    second.see("To go on: minimal-agent chat --session")
    assert second.process.wait(30) == 0
    history = Path.home() / ".minimal_agent" / "chat_history"
    assert "write it" in history.read_text() and history.stat().st_mode & 0o777 == 0o600


def test_steering_taking_back_and_cancelling(chat, model):
    go, end = threading.Event(), threading.Event()
    model.add(lambda _: go.wait(30) and call("glob", pattern="*"), stalled("Half a rep", end), "Still here.")
    terminal = chat()
    terminal.see("context ")
    terminal.type("look\r")
    terminal.see("> look")
    terminal.type("only python\r")
    terminal.see("Queued: only python")
    terminal.type("\x1b[1;3A")
    terminal.see("> only python")
    terminal.type(" files\r")
    terminal.see("Queued: only python files")
    go.set()
    terminal.see("Half a rep")
    assert "only python files" in str(model.requests[1]["messages"][-1])
    terminal.type("\x03")
    terminal.see("Cancelled.")
    end.set()
    terminal.type("again\r")
    terminal.see("Still here.")
    assert terminal.text.count("Half a rep") == 1


def test_a_draft_never_answers_and_the_model_cannot_drive_the_terminal(chat, model, workspace):
    go, odd = threading.Event(), "\x1b]0;title\x07 [red]x[/red] [here](http://localhost/a)"
    model.add(
        lambda _: go.wait(30) and Reply(odd, [call("write_file", file_path="a.txt", content=odd)]), "Left."
    )
    terminal = chat()
    terminal.see("context ")
    terminal.type("write\ryes")
    terminal.see("> yes")
    go.set()
    terminal.see(READY)
    terminal.type("\r")
    terminal.see("Left.")
    assert not (workspace / "a.txt").exists()
    assert results(model.requests[1])[0].startswith("permission denied")
    terminal.see("> yes")
    assert b"\x1b]" not in terminal.raw
    assert "[red]x[/red] here (http://localhost/a)" in terminal.text


def test_without_a_terminal_it_says_so(cli):
    done = cli("chat")
    assert done.returncode == 2 and "needs a terminal" in done.stderr


def test_a_big_image_asks_and_stays_with_its_session(chat, model, workspace):
    (workspace.parent / "big.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(5_000_000))
    model.add("Nothing.", "Seen.")
    terminal = chat()
    terminal.see("context ")
    terminal.type("/image ../big.png\r/new\rlook\r")
    terminal.see(READY)
    terminal.type("yes\r")
    terminal.see("Nothing.")
    first, _ = re.findall(r"session (\S+)", terminal.text)
    terminal.type(f"/sessions {first}\rlook\r")
    terminal.see("Seen.")
    assert "look [1 attached]" in terminal.text
    assert ["data:image/png" in str(request["messages"]) for request in model.requests] == [False, True]
    terminal.type("\x04")
    terminal.see("To go on")


def test_own_commands_and_mentions_reach_the_model_after_a_kill(chat, model, workspace, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2hunter2")
    (workspace / "src").mkdir()
    (workspace / "src/string_utils.py").write_text("def shout(): ...\n")
    model.add("Hello.", "Read.")
    first = chat()
    first.see("context ")
    first.type("hi\r")
    first.see("Hello.")
    first.type("!printf 'a\\033]0;b\\007 %s\\n' $DEPLOY_TOKEN; exit 3\r")
    first.see("[exit status 3]")
    first.type("!echo ghp_hunter2hunter3hunter4; exit 4\r")
    first.see("[exit status 4]")
    first.type("!echo $((6 * 7)) started; sleep 100\r")
    first.see("42 started")
    first.type("\x1b")
    first.see("[stopped]")
    first.type("/cost\r")
    first.see("Input:")
    assert len(model.requests) == 1 and b"\x1b]" not in first.raw
    first.process.kill()
    first.process.wait()

    second = chat("--continue")
    second.see("Hello.")
    second.type("explain @strutl")
    second.see("src/string_utils.py")
    second.type("\tplease\r")
    second.see("Read.")
    assert "> explain @src/string_utils.py please\n  └ Attached src/string_utils.py" in second.text
    sent = str(model.requests[1]["messages"])
    assert all(each in sent for each in ("def shout", "exit status 3", "42 started", "[secret withheld]"))
    assert "hunter2" not in sent
    assert "shout" not in (Path.home() / ".minimal_agent/chat_history").read_text()


def test_a_refusal_in_words_then_a_plan_whose_work_is_shown_until_esc(chat, model, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    steps = [{"content": "Change it", "status": "completed"}, {"content": "Test it", "status": "in_progress"}]
    model.add(
        call("write_file", file_path="b.txt", content="B"),
        "As you say.",
        call("present_plan", plan="Change **two** lines"),
        call("edit_file", file_path="a.txt", old_string="two", new_string="2\x1b]0;b\x07"),
        call("todo_write", todos=steps),
        call("run_shell", command="sleep 200", background=True),
        call(
            "run_shell", command="seq -f row%g 20; printf '\\033]0;b\\007'; echo $((6 * 7)) passed; sleep 100"
        ),
    )
    terminal = chat()
    terminal.see("ask mode")
    terminal.type("write\r")
    terminal.see(READY)
    assert "allow it this once" in terminal.text
    terminal.type("put it in the other file\r")
    terminal.see("As you say.")
    assert "put it in the other file" in results(model.requests[1])[0]
    assert not (workspace / "b.txt").exists()
    terminal.type("\x1b[Z")
    terminal.see("auto mode")
    terminal.type("\x1b[Z")
    terminal.see("plan mode")
    terminal.type("go @a.txt \r")
    terminal.see(READY, after="| Change two lines")
    terminal.type("auto\r")
    terminal.see("42 passed")
    terminal.see("1 in the background (/jobs): sleep 200")
    for shown in ("-two\n    +2", "✓ Change it", "Test it. Type to steer"):
        terminal.see(shown)
    terminal.type("ac\x1b[Db\x1b[F\x1b\rd")
    terminal.see("> abc\n  d")
    assert "Cancelled." not in terminal.text
    terminal.type("\x1b")
    terminal.see("Cancelled.")
    assert "Stopped part-way: the run was cancelled.\n    … 16 earlier lines (Ctrl-O" in terminal.text
    assert "tool error" not in terminal.text and "row1\n" not in terminal.text
    terminal.type("\x0f")
    terminal.see("row1\n    row2\n")
    end = threading.Event()
    model.add(stalled("Something else", end))
    terminal.type("\r")
    terminal.see("Something else")
    terminal.see("Working. Type to steer")
    end.set()
    assert b"\x1b]" not in terminal.raw
