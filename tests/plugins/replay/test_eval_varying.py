"""What differs between two runs of one eval, and what an offline miss says."""

import itertools
import tempfile
import uuid
from pathlib import Path

import pytest

from minimal_agent import LLM, Agent, ConfigError, Message, Role, tool
from minimal_agent.evals import Case, Suite, Variant, evaluate_sync, load_suite
from minimal_agent.llm import ModelRequest
from minimal_agent.testing import ModelServer, ScriptedModel, call
from minimal_agent_plugins.replay.evals.sameness import Sameness


def run(project, suite, agent, **options):
    [attempt] = evaluate_sync(suite, agent, workspace_root=project, **options).attempts
    return attempt


def test_no_part_of_a_scratch_path_counts():
    def view(name):
        temp = Path(tempfile.gettempdir()).resolve()
        parent = temp / f"minimal-agent-scratch-{name}"
        text = f"up to {parent}) {parent.name} {parent}/workspace/a {temp}/minimal_agent-scratch-{name}/tmp"
        return Sameness(parent / "workspace", Path("/"), ""), text

    (first, old), (second, new) = view("aaaa_111"), view("bbbb_222")
    assert first.portable(old) == second.portable(new)
    assert second.local(first.portable(old)) == new


@pytest.mark.parametrize("is_uuid", [True, False])
def test_a_reused_reply_names_the_new_value(tmp_path, is_uuid):
    made, numbers = [], itertools.count(100)

    @tool
    def create() -> str:
        """Make an order."""
        made.append(str(uuid.uuid4()) if is_uuid else f"ord_{next(numbers)}")
        return made[-1]

    @tool
    def ship(id: str) -> str:
        """Ship an order."""
        return f"Shipped {made.pop(made.index(id))}"

    def answer(request):
        last = request.messages[-1].text
        return call("create") if last == "Go." else last if "Shipped" in last else call("ship", id=last)

    suite = Suite([Case("a", "Go.", {"contains": "Shipped"})], varies=[] if is_uuid else [r"ord_\d+"])
    agent = Agent(ScriptedModel(answer).llm(), [create, ship], plugins=[])
    first, again = run(tmp_path, suite, agent), run(tmp_path, suite, agent, offline=True)
    assert (again.problems, again.calls_reused, made) == ([], 3, [])
    assert again.text != first.text


def test_a_uuid_that_no_tool_made_counts(tmp_path):
    def key():
        id = str(uuid.uuid4())
        messages = [
            Message(role=Role.USER, content=id),
            Message(role=Role.TOOL, tool_call_id="a", content=id),
        ]
        return Sameness(tmp_path, tmp_path, "").fingerprint("m", ModelRequest(messages=messages)).key

    assert key() != key()


def test_a_bad_pattern_names_its_line(tmp_path):
    (tmp_path / "e.yaml").write_text("cases: [{task: Go, expect: {contains: a}}]\nvaries: ['(']\n")
    with pytest.raises(ConfigError, match=r"2.*not a regular expression"):
        load_suite(tmp_path / "e.yaml")


def test_offline_needs_no_address_and_a_miss_shows_what_differs(tmp_path):
    case = Case("a", "Say red.", {"contains": "red"})
    with ModelServer(["red"]) as server:
        assert run(tmp_path, case, Agent(server.llm("good"), plugins=[])).calls_made == 1
    agent = Agent(LLM("good", backend="localhost"), plugins=[])
    assert run(tmp_path, case, agent, offline=True).problems == []
    error = run(tmp_path, Case("a", "Say blue.", {"contains": "red"}), agent, offline=True).error
    assert "(user) differs:\n  - Say red.\n  + Say blue." in error


def test_two_servers_with_one_model_name_are_not_mixed_up(tmp_path):
    case = Case("a", "Go.", {"contains": "red"})
    with ModelServer(["red"]) as one, ModelServer(["blue"]) as two:
        first, second = (Agent(each.llm("good"), plugins=[]) for each in (one, two))
        assert run(tmp_path, case, first).problems == []
        assert "offline" in run(tmp_path, case, second, offline=True).error
        assert "blue" in str(run(tmp_path, case, second).problems)
        report = evaluate_sync(case, Variant("1", first), Variant("2", second), workspace_root=tmp_path)
    assert [(each.calls_made, bool(each.problems)) for each in report.attempts] == [(0, False), (0, True)]
    nowhere = Agent(LLM("good", backend="localhost"), plugins=[])
    assert "several addresses" in run(tmp_path, case, nowhere, offline=True).error


def test_recordings_with_no_address_go_to_the_first_server_that_uses_them(tmp_path):
    case = Case("a", "Go.", {"contains": "red"})
    with ModelServer(["red"]) as one, ModelServer([]) as two, ModelServer(["blue"]) as three:
        first, second, third = (Agent(each.llm("good"), plugins=[]) for each in (one, two, three))
        run(tmp_path, case, first)
        [described] = tmp_path.rglob("models/*.json")
        described.write_text('{"model": "good"}')
        assert [run(tmp_path, case, each).calls_made for each in (second, third, second)] == [0, 1, 0]
