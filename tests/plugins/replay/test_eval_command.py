"""`minimal-agent eval` and its reports."""

import json
import shutil
import signal
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from minimal_agent.cli import main
from minimal_agent.testing import ModelServer
from tests.plugins.frontends.webui.conftest import CHROMIUM, QUIET
from tests.support import stalled
from tests.terminal import Terminal

ODD = '</pre><script>document.title="x"</script><img src=x> ]]> & \x1b[2J \uffff'


def answer(request):
    if "Be odd" in str(request["messages"]):
        return ODD
    return "Lyon" if request["model"] == "small" and "France" in str(request["messages"]) else "Paris or Rome"


def write_cases(*more, **top):
    cases = [
        {"name": "france", "task": "Capital of France?", "expect": {"contains": "Paris"}},
        {"name": "italy", "task": "Capital of Italy?", "expect": {"contains": "Rome"}},
    ]
    Path("cases.yaml").write_text(yaml.safe_dump({"cases": [*cases, *more], **top}, sort_keys=False))


@pytest.fixture
def server():
    write_cases()
    with ModelServer(answer) as server:
        yield server


@pytest.fixture
def run(server):
    def invoke(*args):
        return CliRunner().invoke(main, ["eval", "cases.yaml", *args], env=server.env, catch_exceptions=False)

    return invoke


def test_a_second_run_is_reused_and_fresh_calls_again(run, server):
    assert run("--offline").exit_code == 1 and not server.requests
    first = run("--repeats", "2")
    assert (first.exit_code, first.stderr) == (0, "") and "4 made, 0 reused" in first.stdout
    again = run("--repeats", "2", "--offline")
    assert again.exit_code == 0 and "passed 2/2 (reused)" in again.stdout and len(server.requests) == 4
    [summary] = json.loads(run("--fresh", "-k", "fr*", "--json").stdout)["summary"]
    assert (summary["passed"], summary["calls_made"], len(server.requests)) == (1, 1, 5)


def test_a_least_pass_rate_decides_the_exit_status(run):
    statuses = [run("--model", "small", "--min-pass-rate", rate).exit_code for rate in ("0.5", "0.6")]
    assert statuses == [0, 1]


def test_one_variant_keeps_the_judge_of_all_and_a_reply_with_no_verdict_is_not_kept():
    verdicts, judges = ["Hmm.", "PASS"], []

    def reply(request):
        if "You judge" not in str(request["messages"]):
            return "Paris"
        judges.append(request["model"])
        return verdicts.pop(0)

    case = {"name": "france", "task": "Capital of France?", "expect": {"judge": "It names Paris."}}
    variants = {"big": {"model": "big"}, "small": {"model": "small"}}
    Path("cases.yaml").write_text(yaml.safe_dump({"variants": variants, "cases": [case]}))
    with ModelServer(reply) as server:
        command = ["eval", "cases.yaml", "--variant", "small"]
        statuses = [CliRunner().invoke(main, command, env=server.env).exit_code for _ in range(3)]
    assert (statuses, judges) == ([1, 0, 0], ["big", "big"])


def test_two_models_are_compared_and_the_printed_command_opens_the_failure(run):
    done = run("--model", "big", "--model", "small", "--junit", "out/results.xml")
    assert done.exit_code == 1
    assert [line.split()[0] for line in done.stdout.splitlines() if "differs" in line] == ["france"]
    assert "FAILED france (small)" in done.stdout and 'got "Lyon"' in done.stdout
    assert "small against big: better on 0 cases, worse on 1, the same on 1." in done.stdout
    [command] = [line.split()[1:] for line in done.stdout.splitlines() if "sessions show" in line]
    assert "assistant: Lyon" in CliRunner().invoke(main, command).stdout
    root = ElementTree.parse("out/results.xml").getroot()
    assert [(each.get("tests"), each.get("failures")) for each in root] == [("2", "0"), ("2", "1")]
    assert "Lyon" in root.find("*/testcase[@name='france']/failure").get("message")


@pytest.mark.parametrize(
    ("variants", "flags", "sent"),
    [
        (None, "--prompt a.md --prompt b.md", {"a.md": "scripted Alpha", "b.md": "scripted Beta"}),
        ("model", "--variant y --prompt a.md", {"y": "m2 Alpha"}),
        ("model", "--model m3 --prompt b.md", {"m3": "m3 Beta"}),
        ("model", "--prompt a.md --prompt b.md --variant x", {"x + a.md": "m1 Alpha", "x + b.md": "m1 Beta"}),
    ],
)
def test_flags_go_over_the_files_variants_and_the_names_say_so(run, server, variants, flags, sent):
    if variants:
        write_cases(variants={"x": {"model": "m1"}, "y": {"model": "m2"}})
    Path("a.md").write_text("Alpha", encoding="utf-8-sig")
    Path("b.md").write_text("Beta")
    printed = json.loads(run(*flags.split(), "-k", "italy", "--json").stdout)
    assert [each["name"] for each in printed["variants"]] == list(sent)
    got = [f"{each['model']} {each['messages'][0]['content'].split()[0]}" for each in server.requests]
    assert sorted(got) == sorted(sent.values())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--fresh --offline", "Choose one"),
        ("--prune --model other", "without --model"),
        ("--prune --variant default", "run every variant"),
        ("--variant z", "no variant 'z'"),
        ("--case spain", "spain"),
        ("--agent nobody", "nobody"),
        ("--html cases.yaml", "a file of their own"),
        ("--junit cases.yaml/out.xml", "Cannot write"),
    ],
)
def test_bad_flags_are_refused_before_any_call(run, server, flags, cause):
    done = run(*flags.split())
    assert done.exit_code == 2 and cause in done.stderr and not server.requests


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_text_stays_text_and_a_link_opens_its_session_wherever_the_page_is(run):
    write_cases({"name": "<b>odd</b>", "task": "Be odd", "expect": {"contains": "<i>"}})
    done = run("--html", "report.html", "--junit", "results.xml")
    assert "<script>" in done.stdout and "\x1b" not in done.stdout
    assert "]]> &" in ElementTree.parse("results.xml").find("*/testcase[@name='<b>odd</b>']/failure").text
    shutil.rmtree(".minimal_agent")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.goto(Path("report.html").absolute().as_uri())
        assert page.locator("script, img, b, i").count() == 0
        expect(page.locator(".message:visible")).to_have_count(0)
        page.get_by_role("link", name="Open the session").click()
        expect(page.locator(".message.assistant:visible")).to_contain_text(ODD[:50])
        page.get_by_role("link", name="Back to the report").click()
        expect(page.get_by_role("rowheader", name="<b>odd</b>")).to_be_visible()


def test_a_terminal_gets_a_bar_and_a_stopped_eval_goes_on(model):
    write_cases()
    asked = threading.Event()
    model.add("Paris", lambda _: asked.set() or stalled("Ro"), "Rome")
    with Terminal(model.env, "eval", "cases.yaml", "--jobs", "1") as terminal:
        terminal.see("1/2", after="1 passed, 0 failed")
        assert asked.wait(30)
        terminal.process.send_signal(signal.SIGTERM)
        terminal.see("Interrupted after 1 of 2 attempts")
        assert terminal.process.wait(30) == 130
    assert CliRunner().invoke(main, ["eval", "cases.yaml"], env=model.env).exit_code == 0
    assert len(model.requests) == 3


def test_every_output_is_redacted_unless_asked(run, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "Paris or Rome")
    write_cases({"name": "spain", "task": "Capital of Spain?", "expect": {"equals": "Madrid"}})
    for flags, is_shown in (([], False), (["--no-redact"], True)):
        texts = [run("--json", "--junit", "out.xml", *flags).stdout, run(*flags).stdout]
        texts.append(Path("out.xml").read_text())
        assert [("Paris or Rome" in each) for each in texts] == [is_shown] * 3
