"""`--continue`, `--events` and `--schema`."""

import json
import os
import subprocess
import sys

import pytest

from minimal_agent import ConfigError, SessionManager
from minimal_agent.llm import OutputValidationError
from minimal_agent.testing import Call, Raw, Reply, call
from minimal_agent_plugins.frontends.run.latest import last_session
from minimal_agent_plugins.frontends.run.schema import answer_type
from minimal_agent_plugins.models.output import output_type
from tests.support import user

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"count": {"$ref": "#/definitions/positive"}},
    "required": ["count"],
    "definitions": {"positive": {"type": "integer", "minimum": 1}},
}


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_continue_goes_on_with_the_last_conversation(cli, model):
    model.add("one", "two")
    cli("run", "first")
    assert cli("run", "-c", "second").stdout == "two\n"
    assert "first" in str(model.requests[1]["messages"])


def test_the_last_session_is_not_an_empty_one_nor_an_owners_nor_a_tools(workspace):
    manager = SessionManager.from_config()

    def make(text=None, **options):
        session = manager.create_session(model="m", backend="openai", **options)
        if text:
            session.context.add(user(text))
        return session.session_id

    with pytest.raises(ConfigError, match="no session to continue"):
        last_session()
    reviewers, latest = make("a", agent="reviewer"), make("b")
    make(), make("c", owner="ann"), make("d", asked_by=latest)
    assert (last_session(), last_session("Reviewer")) == (latest, reviewers)


def test_events_tell_each_step_and_end_with_the_result(cli, model, workspace):
    (workspace / "a.txt").write_text("4711")
    model.add(Reply("Looking.", [Call("read_file", {"file_path": "a.txt"})]))
    model.add(call("write_file", file_path="b.txt", content="x"), "Done.")
    events = lines(cli("run", "go", "--events"))
    start, said, called, read, _, refused, _, result = [each for each in events if each["type"] != "usage"]
    assert start == {"type": "start", "version": 1, "session_id": result["session_id"]}
    assert said == {"type": "message", "agent_id": None, "text": "Looking."}
    ids = {"agent_id": None, "tool_call_id": called["tool_call_id"], "tool": "read_file"}
    assert called == {"type": "tool_call", **ids, "arguments": {"file_path": "a.txt"}}
    assert "4711" in read.pop("text") and read == {"type": "tool_result", **ids, "ok": True}
    assert (refused["ok"], result["denied"][0]["tool"]) == (False, "write_file")
    assert (result["type"], result["status"], result["text"]) == ("result", "completed", "Done.")
    spent = [each["usage"]["total_tokens"] for each in events if each["type"] == "usage"]
    assert sum(spent) == result["usage"]["total_tokens"] > 0


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--nope"], "--nope"), (["--schema", "no.json"], "no.json"), ([], "401")]
)
def test_events_end_with_the_result_of_a_failure(cli, model, flags, cause):
    if not flags:
        model.add(Raw(b"{}", status=401))
    done = cli("run", "go", "--events", *flags)
    result = lines(done)[-1]
    assert (result["type"], result["status"]) == ("result", "error") and cause in result["error"]
    assert (done.returncode, len(model.requests)) == ((2, 0) if flags else (1, 1))


def test_events_end_with_the_result_when_it_is_stopped_while_it_waits_for_input(model):
    command = [sys.executable, "-m", "minimal_agent", "run", "go", "--events"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | model.env, **pipes) as process:
        assert b"Waiting for piped input" in process.stderr.readline()
        process.terminate()
        assert (json.loads(process.stdout.read())["status"], process.wait()) == ("interrupted", 130)


def test_an_answer_is_retried_until_it_fits_the_schema(cli, model, workspace):
    (workspace / "s.json").write_text(json.dumps(SCHEMA), "utf-8-sig")
    model.add('{"count": 0}', '```json\n{"count": 2}\n```')
    done = cli("run", "count", "--schema", "s.json")
    assert (done.returncode, done.stdout) == (0, '{"count": 2}\n')
    assert "$.count: 0 is less than the minimum of 1" in str(model.requests[1]["messages"])
    assert cli("sessions", "replay", last_session()).returncode == 0
    model.add("no", "no", "no")
    done = cli("run", "count", "--schema", "s.json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "--schema" in cli("run", "-c").stderr
    model.add('{"count": 3}')
    assert json.loads(cli("run", "-c", "--schema", "s.json", "--json").stdout)["output"] == {"count": 3}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "array", "items": {"anyOf": [True]}}, [{"a": 1}], "{}"),
        ({"type": "number"}, 1.5, "NaN"),
        ({"enum": ["a", None]}, None, '"b"'),
        ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"next": {}}, '{"next": 1}'),
    ],
)
def test_any_kind_of_schema_checks_its_answer(workspace, schema, good, bad):
    (workspace / "s.json").write_text(json.dumps(schema))
    reader = output_type(answer_type(workspace / "s.json"))
    assert reader.parse(json.dumps(good)).root == good
    with pytest.raises(OutputValidationError):
        reader.parse(bad)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "object",}', "not JSON.*line 1"),
        ("[]", "not a JSON Schema"),
        ('{"type": "text"}', r"\$\.type"),
        ('{"name": "x", "schema": {"type": "object"}}', "any answer would fit"),
        ('{"items": {"$ref": "URL/other.json"}}', "URLs are not read"),
        ('{"items": {"$ref": "#/$defs/typo"}}', "typo"),
        ('{"$ref": "#"}', "leads to itself"),
    ],
)
def test_a_bad_schema_is_named_and_nothing_is_fetched(workspace, model, text, cause):
    (workspace / "s.json").write_text(text.replace("URL", model.url))
    with pytest.raises(ConfigError, match=f"s.json.*{cause}"):
        answer_type(workspace / "s.json")
    assert not model.requests
