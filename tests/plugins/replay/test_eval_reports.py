"""Which model an eval calls, and what its reports and a session's exports give away."""

import asyncio
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, tool
from minimal_agent.cli import main
from minimal_agent.evals import Case, Variant, evaluate, html_report, print_report
from minimal_agent.testing import ModelServer, Reply, ScriptedModel, call
from minimal_agent_plugins.replay.evals.results import Attempt, Report, VariantReport
from minimal_agent_plugins.replay.evals.summary import summaries
from minimal_agent_plugins.replay.export.api import FORMATS, export_session

SECRETS = ["plain words of mine", "ghp_" + "a1B2" * 9, "opensesame"]


@pytest.fixture
def server(monkeypatch):
    with ModelServer(lambda request: Reply("ok", usage=(200, 20))) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("in_code", [True, False])
@pytest.mark.parametrize("model", ["localhost:cheap", "cheap"])
async def test_a_variants_model_goes_over_the_environment(server, model, in_code):
    variant = Variant("v", Agent("localhost:good") if in_code else None, model=model)
    report = await evaluate([Case("a", "Hi", {"contains": "ok"})], variant)
    assert [each["model"] for each in server.requests] == ["cheap"]
    [summary] = summaries(report)
    assert (summary.facts["model"], summary.facts["tokens"]) == ("cheap", "220")


def test_a_reruns_model_goes_over_the_environment(server):
    session_id = asyncio.run(Agent.from_config().ask("Hi")).session_id
    done = CliRunner().invoke(main, ["sessions", "rerun", session_id, "--model", "cheap"])
    assert done.exit_code == 0 and "cheap" in done.stdout, done.output
    assert [each["model"] for each in server.requests] == ["scripted", "cheap"]


async def test_a_refused_call_names_the_flag():
    @tool(needs_permission=True)
    def refund() -> str:
        """Refund."""
        return "done"

    agent = Agent(ScriptedModel([call("refund"), "No."]).llm(), [refund])
    [attempt] = (await evaluate([Case("a", "Refund", {"called": "refund"})], agent)).attempts
    assert "--allow refund" in attempt.problems[-1]


def test_an_error_that_stops_many_attempts_is_printed_once(capsys):
    attempts = [Attempt(case=name, variant="v", status="error", error="No key.") for name in "abc"]
    variants = [VariantReport(name="v", attempts=attempts)]
    print_report(Report(suite="s", started_at=datetime.now(UTC), variants=variants))
    printed = capsys.readouterr().out
    assert printed.count("No key.") == 1 and "ERROR a and 2 other attempts" in printed


async def test_exports_and_the_page_are_redacted_unless_asked(monkeypatch):
    def login(password: str) -> str:
        """Log in."""
        return f"{SECRETS[0]} and {SECRETS[1]}"

    monkeypatch.setenv("SHOP_TOKEN", SECRETS[0])
    agent = Agent(ScriptedModel([call("login", password=SECRETS[2]), "In."]).llm(), [login])
    report = await evaluate([Case("a", "Log in", {"contains": "In"})], agent)
    folder = report.attempts[0].session_dir
    exports = [export_session(folder, format) for format in FORMATS]
    assert [each.redactions for each in exports] == [3, 3, 3]
    assert "Redacted 3 secrets" in html_report(report)
    for text in [html_report(report), *(each.text for each in exports)]:
        assert not any(secret in text for secret in SECRETS)
    exact = CliRunner().invoke(main, ["sessions", "export", report.attempts[0].session_id, "--no-redact"])
    for text in [html_report(report, redact=False), exact.stdout]:
        assert all(secret in text for secret in SECRETS)
