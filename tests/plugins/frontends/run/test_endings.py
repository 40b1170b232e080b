"""However `run` ends, a program and a person can both tell how."""

import json

import pytest

from minimal_agent.testing import Raw, call


def test_refused_calls_are_listed_for_a_program_and_for_a_person(cli, model):
    write = call("write_file", file_path="a", content="x")
    model.add(write, call("spawn_agents", agents=[{"task": "Write."}]), write, "I could not.", "Done.")
    ending = json.loads(cli("run", "Go.", "--json").stdout)
    assert (ending["status"], ending["error"]) == ("completed", None)
    own, childs = ending["denied"]
    assert (own["tool"], own["arguments"], own["agent_id"]) == ("write_file", write.arguments, None)
    assert "nobody is attached" in own["reason"]
    assert childs["agent_id"] and childs["arguments"] == write.arguments

    model.add(write, "Done.")
    *_, refused, why, summary = cli("run", "Go.").stderr.splitlines()
    assert refused.startswith("Refused: write_file") and "--allow write_file" in why
    assert summary.startswith("completed, 1 call refused")


def test_a_wrong_key_is_the_error(cli, model):
    model.add(Raw(b'{"error": {"message": "Incorrect API key"}}', status=401))
    done = cli("run", "Go.", "--json")
    ending = json.loads(done.stdout)
    assert (done.returncode, ending["status"], ending["denied"]) == (1, "error", [])
    assert "Incorrect API key" in ending["error"] and ending["session_id"]


def test_a_limit_is_the_reason(cli, model):
    model.add(call("glob", pattern="*"), "Out of turns.")
    ending = json.loads(cli("run", "Go.", "--json", "--max-turns", 1).stdout)
    assert (ending["status"], ending["error"]) == ("max_turns", None) and "max_turns = 1" in ending["reason"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run Go --json --backend openai", "OPENAI_API_KEY"),
        ("run Go --json --session none", "There is no session"),
        ("run Go --mode wrong --json", "--mode"),
        ("run --json", "Give a task"),
        ("pipeline run missing --json", "missing"),
    ],
)
def test_a_failure_at_start_up_prints_the_object_too(cli, command, cause):
    done = cli(*command.split())
    ending = json.loads(done.stdout)
    assert (done.returncode, ending["status"], ending["usage"]["total_tokens"]) == (2, "error", 0)
    assert cause in ending["error"] and cause in done.stderr
