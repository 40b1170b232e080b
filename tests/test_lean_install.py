"""With no extra installed, the defaults work and each missing feature names its install command."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from minimal_agent.config import user_dir
from minimal_agent.testing import call

MAIN = "from minimal_agent.cli import main; main()"


def brought_by(requirements, found):
    for each in map(Requirement, requirements):
        name = canonicalize_name(each.name)
        if name not in found and (not each.marker or each.marker.evaluate()):
            found.add(name)
            brought_by(requires(name) or (), found)
    return found


@pytest.fixture(scope="module")
def hidden():
    """Every installed module that a plain install does not bring."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    kept = brought_by(project["dependencies"], {"minimal-agent"})
    owners = packages_distributions()
    names = [name for name in owners if kept.isdisjoint(map(canonicalize_name, owners[name]))]
    assert {"bs4", "jinja2", "rich", "fastapi"} <= set(names)
    return [name for name in names if name.isidentifier() and not name.startswith("_")]


@pytest.fixture
def lean(hidden, model):
    def run(*args, program=MAIN):
        code = f"import sys; sys.modules.update(dict.fromkeys({hidden}))\n{program}"
        return subprocess.run(
            [sys.executable, "-c", code, *args],
            input="",
            env={**os.environ, **model.env},
            capture_output=True,
            text=True,
        )

    return run


def test_a_run_works_and_offers_no_tool_that_cannot(lean, model):
    Path("notes.txt").write_text("hello")
    rule = '[[hooks.rules]]\nname = "plain"\non = "turn_start"\npush = "Be brief."\nwake = false\n'
    user_dir().mkdir()
    (user_dir() / "config.toml").write_text(f"[present]\nenabled = true\n{rule}")
    model.add(call("read_file", file_path="notes.txt"), "It says hello.")
    done = lean("run", "Read the notes.")
    assert (done.returncode, done.stdout.strip()) == (0, "It says hello."), done.stderr
    assert "Be brief." in str(model.requests[0]["messages"])
    offered = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert {"read_file", "run_shell", "present"} <= offered
    assert not offered & {"web_fetch", "web_search", "web_extract", "render_template"}


def test_an_eval_works_and_writes_its_reports(lean, model):
    Path("cases.yaml").write_text("cases: [{name: hello, task: Say hello., expect: {contains: Hello}}]")
    model.add("Hello there.")
    done = lean("eval", "cases.yaml", "--html", "report.html", "--junit", "results.xml")
    assert done.returncode == 0 and "100%" in done.stdout, done.stderr
    assert "Hello there." in Path("report.html").read_text() and "hello" in Path("results.xml").read_text()


def test_help_and_doctor_work(lean):
    shown = lean("--help")
    assert shown.stderr == "" and {"chat", "serve", "pipeline"} <= set(shown.stdout.split())
    doctor = lean("doctor")
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
    assert 'pip install ".[web]"' in doctor.stdout


@pytest.mark.parametrize(
    ("args", "file", "text", "extra"),
    [
        (["chat"], None, None, "chat"),
        (["serve"], None, None, "server"),
        (["pipeline", "check"], ".minimal_agent/pipelines/a.yaml", "steps: [{transform: 1}]", "automation"),
        (["run", "Hi"], ".minimal_agent/views/a.yaml", "template: '{{ data }}'", "automation"),
    ],
)
def test_a_missing_extra_is_one_line(lean, args, file, text, extra):
    if file:
        Path(file).parent.mkdir(parents=True)
        Path(file).write_text(text)
    done = lean(*args)
    assert done.returncode != 0
    assert re.fullmatch(rf'.*pip install "\.\[{extra}\]".*\n', done.stderr), done.stderr


def test_a_web_tool_that_is_made_in_code_names_its_extra(lean):
    done = lean(program="from minimal_agent.tools.builtin import WebFetch; WebFetch()")
    assert "MissingExtraError: web_fetch needs the 'web' extra" in done.stderr
