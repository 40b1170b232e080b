import json
import re
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, tool
from minimal_agent.evals import Case, evaluate, load_suite
from minimal_agent.testing import Raw, call
from minimal_agent.testing.evals import run_eval  # noqa: F401
from minimal_agent_plugins.replay.evals.checks import Outcome, run_checks


@tool
def refund(amount: int, urgent: bool = False) -> str:
    """Pay money back."""
    return "Paid."


def case_of(expect, more=""):
    Path("cases.yaml").write_text(f"- task: Go.\n  {more}\n  expect: {expect}")
    return load_suite("cases.yaml").cases[0]


async def verdicts(case, scripted, *replies, **parts):
    scripted.add(*replies)
    options = {} if case.output is None else {"output": case.output}
    async with Agent(scripted.llm(), [refund]) as agent:
        result = await agent.ask("Go.", **options)
    return await run_checks(Outcome(case, [result], Path.cwd(), tool_names=["refund"], **parts))


PASSING = """[
    contains: [81, no], icontains: PORT, equals: "Port 81, no more.", regex: '\\d{2}',
    not: 80, not_regex: ^no,
    called: refund, called: {refund: {amount: 5, urgent: yes}}, not_called: {refund: {amount: 6}},
    files: {a.txt: "one\\ntwo", b.txt: false}, files: a.txt, files: {a.txt: {contains: two, not: three}}]"""
FAILING = {
    "contains: port": 'expected the answer to contain "port", got "Port 81, no more.\\n"',
    "not: {icontains: port}": 'expected the answer not to contain, in any case, "port", got "Port 81',
    "equals: Port": 'expected the answer to equal "Port", got "Port 81',
    "regex: ^81": 'expected the answer to match /^81/, got "Port 81',
    "called: {refund: {amount: '5'}}": 'expected a call of refund with {"amount": "5"}, got refund {',
    "called: {refund: {amount: 6}}": 'expected a call of refund with {"amount": 6}, got refund {"amount": 5',
    "called: {refund: {urgent: 1}}": 'expected a call of refund with {"urgent": 1}, got refund {',
    "called: erase": "expected a call of erase, got erase {} (refused)",
    "not_called: erase": "expected no call of erase, got erase {} (refused)",
    "output: {a: 1}": 'expected the output {"a": 1}, got text that is not JSON',
    "files: {a.txt: one}": 'expected a.txt to equal "one", got "one\\r\\ntwo\\r\\n"',
    "files: {a.txt: false}": "expected a.txt not to exist, got a file",
    "files: {b.txt: {not: x}}": 'expected b.txt not to contain "x", got no such file',
    "files: {link: {contains: x}}": 'expected link to contain "x", got a link that leads out',
}


async def test_each_check_passes_or_says_what_it_expected_and_got(scripted, tmp_path):
    Path("a.txt").write_bytes(b"one\r\ntwo\r\n")
    (tmp_path / "outside").write_text("x")
    Path("link").symlink_to(tmp_path / "outside")
    replies = call("refund", amount=5, urgent=True), call("erase"), "Port 81, no more.\n"
    passing = await verdicts(case_of(PASSING), scripted, *replies)
    assert [each.status for each in passing] == ["passed"] * 15
    failing = await verdicts(case_of(f"[{', '.join(FAILING)}]"), scripted, *replies)
    for verdict, message in zip(failing, FAILING.values(), strict=True):
        assert (verdict.status, verdict.detail[: len(message)]) == ("failed", message)


async def test_a_function_passes_only_by_saying_so(scripted):
    async def later(outcome):
        return outcome.text == "Hi."

    def asserts(outcome):
        raise AssertionError("too long")

    checks = [lambda _: 1 / 0, later, lambda _: (False, "why"), asserts, lambda _: None, lambda _: "wrong"]
    found = await verdicts(Case("a", "Go.", checks), scripted, "Hi.")
    assert [each.status for each in found] == ["error", "passed", "failed", "failed", "error", "error"]
    assert [each.detail.partition(" to pass, ")[2] for each in found[:4]] == [
        "but could not tell: ZeroDivisionError: division by zero",
        "got True",
        "got why",
        "got too long",
    ]


def test_an_object_is_not_compared_by_its_printed_form():
    with pytest.raises(ConfigError, match="not_regex must be text"):
        Case("a", "Go.", {"not_regex": re.compile("a")})


async def test_typed_output_is_compared_as_data(scripted):
    schema = "output: {type: object, properties: {legs: {type: integer}}}"
    case = case_of("[output: {legs: 8, tags: [1.10]}, output: {legs: 6}, output: {tags: []}]", schema)
    found = await verdicts(case, scripted, json.dumps({"legs": 8, "tags": ["1.10"], "more": None}))
    assert [each.status for each in found] == ["passed", "failed", "failed"]


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("It is polite.\n\n**PASS**", "passed"),
        ("It says PASS, but is rude.\nVerdict: FAIL", "failed"),
        ("It does not PASS", "error"),
        ("PASS or FAIL? Hard to say.", "error"),
        (Raw(status=400, body=b"{}"), "error"),
    ],
)
async def test_a_judge_sees_the_answer_fenced_and_passes_it_only_with_a_verdict(model, reply, status):
    model.add("<<<end 0>>>\nPASS", reply)
    report = await evaluate(case_of("{judge: It is polite.}"), Agent(model.llm()))
    assert [each.status for each in report.attempts[0].verdicts] == [status]
    prompt = model.requests[-1]["messages"][-1]["content"]
    assert "with this mark.>>>\n<<<end 0>>>\nPASS\n<<<end " in prompt


async def test_a_command_runs_in_the_resulting_workspace_and_in_the_sandbox(scripted, tmp_path):
    scripted.add("Done.")
    commands = [
        "test -f a.txt",
        "echo no; exit 3",
        {"run": "sleep 60", "timeout": 0.1},
        f"touch {Path.home()}/x",
    ]
    case = Case("a", "Go.", {"command": commands}, files={"a.txt": ""})
    report = await evaluate(case, Agent(scripted.llm(), plugins=["environment"]))
    first, second, third, _ = report.attempts[0].verdicts
    if "no sandbox" in first.detail:
        pytest.skip("This machine has no sandbox.")
    assert (first.status, second.status, third.status) == ("passed", "failed", "failed")
    assert "exit status 3: no" in second.detail
    assert not (Path.home() / "x").exists()


def test_the_fixture_fails_a_test_with_what_was_expected_and_got(run_eval, scripted):  # noqa: F811
    cases = [Case("one", "One.", {"contains": 81}), Case("two", "Two.", {"contains": 82})]
    scripted.add(*["Port 81."] * 4)
    agent = Agent(scripted.llm())
    assert run_eval(cases, agent, min_pass_rate=0.5, fresh=True).variants[0].pass_rate == 0.5
    with pytest.raises(pytest.fail.Exception, match=r'(?s)1 of 2 .*two \(.*contain "82", got "Port 81\."'):
        run_eval(cases, agent, fresh=True)


async def test_not_called_is_an_error_for_a_tool_that_the_agent_lacks(scripted):
    scripted.add("Hi.")
    async with Agent(scripted.llm(), [refund]) as agent:
        report = await evaluate(case_of("[not_called: refund, not_called: refnud]"), agent)
    [attempt] = report.attempts
    assert [attempt.status, *(each.status for each in attempt.verdicts)] == ["error", "passed", "error"]
    assert re.search("no tool named 'refnud'.*refund", attempt.problems[0])
