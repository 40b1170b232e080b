import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from minimal_agent.testing import Call, Raw, Reply, call, sse
from tests.support import results, stalled


def test_the_answer_goes_to_stdout_and_tool_calls_to_stderr(cli, model, workspace):
    (workspace / "note.txt").write_text("the code is 4711")
    model.add(Reply("Let me look.", [Call("read_file", {"file_path": "note.txt"})]), "It is 4711.")
    done = cli("run", "What is the code?")
    assert (done.returncode, done.stdout) == (0, "It is 4711.\n")
    assert 'read_file {"file_path": "note.txt"}' in done.stderr
    assert "the code is 4711" in results(model.requests[1])[0]


def test_the_end_of_a_commands_output_is_shown(cli, model):
    model.add(call("run_shell", command="seq 101 140; echo $((1 + 1)) failed; exit 1"), "Done.")
    shown = cli("run", "Test it", "--allow", "run_shell").stderr
    assert "earlier lines\n" in shown and "  140\n  2 failed\n" in shown and "  101" not in shown


def test_a_session_resumes_lists_and_shows(cli, model):
    model.add("first answer", "second answer")
    first = json.loads(cli("run", "first task", "--json", input="piped text").stdout)
    assert set(first) == {
        "session_id",
        "status",
        "text",
        "model",
        "backend",
        "output",
        "reason",
        "error",
        "denied",
        "tools_left_out",
        "citations",
        "provider_tool_uses",
        "usage",
        "cost_usd",
    }
    assert (first["status"], first["text"], first["usage"]["total_tokens"]) == (
        "completed",
        "first answer",
        15,
    )
    assert cli("run", "second task", "--session", first["session_id"]).stdout == "second answer\n"
    assert model.requests[1]["messages"][1]["content"] == "first task\n\npiped text"
    [listed] = json.loads(cli("sessions", "list", "--json").stdout)
    assert (listed["session_id"], listed["usage"]["total_tokens"]) == (first["session_id"], 30)
    shown = cli("sessions", "show", first["session_id"]).stdout
    assert (
        shown.index("Run 1") < shown.index("first answer") < shown.index("Run 2") < shown.index("second task")
    )
    assert "10 tokens in, 5 out" in shown


@pytest.mark.parametrize(
    ("flags", "written", "ran"),
    [([], False, False), (["--mode", "auto"], True, False), (["--allow", "run_shell"], False, True)],
)
def test_with_nobody_attached_and_no_sandbox_only_what_was_allowed_happens(
    cli, model, workspace, flags, written, ran
):
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text('[environment]\nsandbox = "none"')
    model.add(call("write_file", file_path="a", content="x"), call("run_shell", command="touch b"), "done")
    assert cli("run", "go", *flags).returncode == 0
    assert ((workspace / "a").exists(), (workspace / "b").exists()) == (written, ran)
    assert ran or "--allow run_shell" in results(model.requests[2])[1]


def test_read_only_mode_offers_no_tool_that_changes_things(cli, model):
    model.add(call("write_file", file_path="a", content="x"), "done")
    no_sandbox = {"MINIMAL_AGENT_ENVIRONMENT__SANDBOX": "none"}  # a full one lets commands read
    cli("run", "go", "--mode", "Read-Only", "--allow", "write_file", env=no_sandbox)
    offered = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert "read_file" in offered and not offered & {"write_file", "edit_file", "run_shell"}
    assert "the mode is read-only" in results(model.requests[1])[0]


def test_a_reply_that_broke_off_never_reaches_a_pipe(cli, model):
    half = sse({"choices": [{"index": 0, "delta": {"content": "wrong start"}}]})
    model.add(Raw(half, headers={"content-type": "text/event-stream"}), "right \x1b[2J answer")
    assert cli("run", "go").stdout == "right \\x1b[2J answer\n"


def test_a_cut_off_answer_exits_3(cli, model):
    model.add(Reply("half", finish_reason="length"))
    done = cli("run", "go", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "truncated")


def test_failures_give_one_message_and_keep_the_task(cli, model, workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {
            "LLM_BACKEND_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/v1",
            "OPENAI_MAX_RETRIES": "0",
        }
        unreachable = cli("run", "first", env=nowhere)
    model.add(Raw(b'{"error": {"message": "Incorrect API key"}}', status=401))
    wrong_key = cli("run", "second")
    assert {each["title"] for each in json.loads(cli("sessions", "list", "--json").stdout)} == {
        "first",
        "second",
    }
    no_key = cli("run", "go", "--backend", "openai")
    no_session = cli("run", "go", "--session", "../x")
    (workspace / "minimal_agent.toml").write_text("[llm")
    cases = [
        (unreachable, 1, "127.0.0.1"),
        (wrong_key, 1, "Incorrect API key"),
        (no_key, 2, "OPENAI_API_KEY"),
        (no_session, 2, "not a session id"),
        (cli("run", "go"), 2, "not valid TOML"),
        (cli("run"), 2, "Give a task"),
    ]
    for done, status, cause in cases:
        assert (done.returncode, done.stdout, done.stderr.count("Error:")) == (status, "", 1), done.stderr
        assert cause in done.stderr and "Traceback" not in done.stderr


class Terminal:
    def __init__(self, model, *args):
        self.screen, (self.master, slave) = "", pty.openpty()
        command = [sys.executable, "-m", "minimal_agent", *args]
        self.process = subprocess.Popen(
            command, stdin=slave, stdout=slave, stderr=slave, env=os.environ | model.env
        )
        os.close(slave)

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.screen:
            assert select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0], self.screen
            self.screen += os.read(self.master, 65536).decode()
        before, _, self.screen = self.screen.partition(text)
        return before


def test_padding_cannot_push_a_command_past_the_bar_or_quietly_off_the_screen(model, monkeypatch):
    monkeypatch.setenv("MINIMAL_AGENT_ENVIRONMENT__SANDBOX", "none")
    padded = "touch a #\U000e0041" + " " * 66 + "Allow read_file?" + "\n" * 60 + "ls"
    model.add(call("run_shell", command=padded), "All done.")
    terminal = Terminal(model, "run", "go")
    shown = terminal.expect("no] ").partition("Allow run_shell?")[2]
    os.write(terminal.master, b"n\n")
    terminal.expect("All done.")
    assert terminal.process.wait() == 0
    _, *rows, warning, _session, _always, _ = shown.splitlines()
    assert all(row.startswith("  | ") and len(row) <= 80 for row in rows)
    assert "Allow run_shell? That is 62 lines" in warning and "\\U000e0041" in rows[0]


def test_a_terminal_is_asked_and_a_command_cannot_disguise_the_prompt(model, workspace):
    model.add(
        call("run_shell", command="touch a #\x1b[2K\rls"), call("run_shell", command="touch b"), "All done."
    )
    terminal = Terminal(model, "run", "go")
    shown = terminal.expect("no] ")
    assert "Allow run_shell?" in shown and "\x1b[2K" not in shown
    os.write(terminal.master, b"n\n")
    terminal.expect("no] ")
    os.write(terminal.master, b"Y\n")
    terminal.expect("All done.")
    assert terminal.process.wait() == 0
    assert ((workspace / "a").exists(), (workspace / "b").exists()) == (False, True)


def test_a_terminal_sees_text_as_it_comes_and_ctrl_c_keeps_it(model, cli):
    model.add(stalled("So far"))
    terminal = Terminal(model, "run", "go")
    terminal.expect("So far")
    terminal.process.send_signal(signal.SIGINT)
    assert "Traceback" not in terminal.expect("cancelled")
    assert terminal.process.wait() == 130
    [listed] = json.loads(cli("sessions", "list", "--json").stdout)
    assert "assistant: So far" in cli("sessions", "show", listed["session_id"]).stdout
