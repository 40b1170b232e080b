"""One session meets every promise, through the real command. Only the model is scripted.

A shop's test fails. The agent reads the ticket, sends a sub-agent into the code, and runs out of money. Given
more, it fixes the fault. Asked to tidy up, it does harm and is killed. The user rewinds that, and checks the
record.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from minimal_agent.testing import ModelServer, Reply, call
from minimal_agent_plugins.environment.sandbox.bubblewrap import Bubblewrap
from tests.support import results
from tests.terminal import Terminal

pytestmark = pytest.mark.skipif(bool(Bubblewrap.missing()), reason="needs bubblewrap")

SHOP = {
    "cart.py": "def total(prices, discount):\n    return sum(prices) + discount\n",
    "test_cart.py": """
import unittest
from cart import total

class Cart(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(total([4, 6], 3), 7)
""",
    "NOTES.md": "Prices are in cents.\n",
    ".gitignore": "__pycache__\n",
}
TRACKER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("tracker")

@server.tool()
def ticket(number: int) -> str:
    '''Read a ticket.'''
    return f"Ticket {number}: a discount makes the cart dearer."

server.run()
"""
SETTINGS = """
[llm]
context_window = 8000
max_output_tokens = 1500
input_usd_per_mtok = 0.1
output_usd_per_mtok = 100.0

[permissions]
mode = "auto"
ask = [{server = "tracker"}]
"""
RUN_TESTS = "python3 -B -m unittest"
MUSING = "A discount is taken off, and never put on. " * 110
SUMMARY = "Ticket 7: cart.py added the discount."


def test_one_session_goes_through_everything(cli, model, tracker):
    git("init")
    git("add", ".")
    git("commit", "-m", "Open the shop")
    assert cli("mcp", "add", "tracker", "--", sys.executable, tracker).returncode == 0

    # Run 1, on a terminal, with ten cents to spend.
    model.will(
        call("tracker__ticket", number=7),
        call("run_shell", command=f"touch ~/escaped; {RUN_TESTS}"),
        call("spawn_agents", agents=[{"task": "Find the fault in cart.py."}]),
        call("read_file", file_path="cart.py"),
        at_full_length("Line 2 adds the discount."),
    )
    with Terminal(model.env, "run", "Fix ticket 7.", "--max-cost", "0.10") as terminal:
        # The MCP server's tool waits for an approval.
        terminal.see("Allow tracker__ticket?")
        terminal.see("no]")
        assert len(model.requests) == 1
        terminal.type("yes\r")
        terminal.see("Ticket 7: a discount makes the cart dearer.")

        # The test fails, in a sandbox that keeps the command out of the user's home.
        terminal.see("> spawn_agents")
        assert "AssertionError: 13 != 7" in results(model.requests[2])[-1]
        assert "Read-only file system" in results(model.requests[2])[-1]
        assert not (Path.home() / "escaped").exists()

        # The sub-agent finds the fault, and spends what was left. The user does not raise the cap.
        terminal.see("Line 2 adds the discount.")
        terminal.see("A limit was reached.")
        terminal.see("budget.run_usd = 0.1")
        terminal.see("]", after="A limit was reached.")
        terminal.type("\r")
        terminal.see(", session ")
        assert terminal.process.wait() == 3
        cost, session = re.search(r"limit, .* \$(\S+), session (\S+)", terminal.text).groups()
    assert 0.09 < float(cost) <= 0.10
    assert git("status", "--short") == ""

    # Run 2 goes on from there. The model thinks aloud until the conversation must be summarised.
    model.will(
        Reply(MUSING, [call("read_file", file_path="cart.py")], usage=None),
        Reply(MUSING, [call("grep", pattern="discount")], usage=None),
        Reply(MUSING, [call("edit_file", file_path="cart.py", old_string="+", new_string="-")], usage=None),
        Reply(MUSING, [call("run_shell", command=RUN_TESTS)], usage=None),
        "Fixed: the test passes.",
    )
    fixing = cli("run", "--session", session)
    assert (fixing.returncode, fixing.stdout) == (0, "Fixed: the test passes.\n")
    assert "Compacted from" in fixing.stderr and SUMMARY in model.last
    assert results(model.requests[-1])[-1].strip().endswith("OK")
    assert git("status", "--short") == " M cart.py\n"

    # Run 3 does harm, and the user kills it. Its command and its MCP server end with it.
    model.will(call("run_shell", command="rm NOTES.md; echo > cart.py; touch tidied; sleep 600"))
    with Terminal(model.env, "run", "Tidy up.", "--session", session) as terminal:
        wait_until(Path("tidied").exists)
        started = psutil.Process(terminal.process.pid).children(recursive=True)
        assert any(str(tracker) in command_line(each) for each in started)
        terminal.process.kill()
        wait_until(lambda: not any(map(command_line, started)))
    assert git("status", "--short") == " D NOTES.md\n M cart.py\n?? tidied\n"
    assert re.search(rf"{session} .* interrupted .* Fix ticket 7", cli("sessions", "list").stdout)

    # Run 4 takes the turn up. The command is not run again, and the model is told why.
    model.will("I was cut off.")
    assert cli("run", "--session", session).stdout == "I was cut off.\n"
    assert "outcome unknown" in results(model.requests[-1])[-1]

    # The timeline has it all, and says which run to go back to.
    timeline = cli("sessions", "show", session).stdout
    runs = re.findall(r"^Run (\d) \S+ (\w+)", timeline, re.MULTILINE)
    assert runs == [("1", "limit"), ("2", "completed"), ("3", "interrupted"), ("4", "completed")]
    assert "|   assistant: Line 2 adds the discount." in timeline

    # A rewind undoes the harm and keeps the fix.
    rewind = cli("sessions", "rewind", session, "--to-run", 3, "--yes").stdout
    assert "  create  NOTES.md\n  restore cart.py\n  delete  tidied\n" in rewind
    assert git("status", "--short") == " M cart.py\n"
    assert subprocess.run(RUN_TESTS.split(), capture_output=True).returncode == 0

    # In run 5 the model remembers the fix and its summary, and nothing of the tidying.
    model.will("The discount is now taken off.")
    assert cli("run", "What changed?", "--session", session).returncode == 0
    assert SUMMARY in model.last and "Fixed: the test passes." in model.last and "Tidy" not in model.last

    # Every request that the model got is on the record, and all but the sub-agent's two replay offline.
    sent = len(model.requests)
    verify, replay = cli("sessions", "verify", session), cli("sessions", "replay", session)
    assert (verify.returncode, verify.stdout) == (0, f"{sent} of {sent} calls verified, in 2 agent(s).\n")
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert f"Replayed {sent - 2} request(s) with no difference." in replay.stdout
    assert len(model.requests) == sent

    # And the record cannot be changed unseen.
    transcript = Path(".minimal_agent/sessions", session, "messages.jsonl")
    transcript.write_text(transcript.read_text().replace("13 != 7", "17 != 7"))
    assert cli("sessions", "verify", session).returncode == 1


class Model(ModelServer):
    """Plays its steps in order, and writes a summary whenever one is asked for."""

    def __init__(self):
        super().__init__(self._next)
        self.steps = []

    def will(self, *steps):
        assert not self.steps
        self.steps += steps

    @property
    def last(self):
        return json.dumps(self.requests[-1])

    def _next(self, request):
        step = self.steps.pop(0) if request.get("tools") else Reply(SUMMARY, usage=None)
        return step(request) if callable(step) else step


def at_full_length(text):
    """A reply that is billed for every token that the request allows."""
    return lambda request: Reply(text, usage=(1500, request["max_tokens"]))


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture(autouse=True)
def shop(workspace):
    for name, text in SHOP.items():
        (workspace / name).write_text(text)
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text(SETTINGS)


@pytest.fixture
def tracker(tmp_path):
    (tmp_path / "tracker.py").write_text(TRACKER)
    return tmp_path / "tracker.py"


def git(*args):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def command_line(process):
    """Empty once it has ended."""
    try:
        return process.cmdline() if process.is_running() else []
    except psutil.NoSuchProcess:
        return []


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
