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

    second.type("/rew")
    second.see("Go back, files included")
    second.type("\t 2\r")
    second.see("Confirm with")
    assert (workspace / "a.txt").exists()
    second.type("/rewind yes\r")
    second.see("takes it back")
    second.see("Rewound.")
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
