"""Run 20 cases on the embedded model, again, and after an edit: `python -m tests.evals.suite`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import yaml

from minimal_agent.evals import Report

CAPITALS = {
    "France": "Paris",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Japan": "Tokyo",
    "Egypt": "Cairo",
    "Norway": "Oslo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Cuba": "Havana",
    "Greece": "Athens",
}
SUMS = [(2, 3), (4, 4), (7, 5), (9, 6), (10, 11), (12, 8), (20, 13), (15, 15), (30, 14), (25, 26)]
EVALUATE = """
import sys
from minimal_agent import LLM, Agent
from minimal_agent.evals import evaluate_sync

llm, config = LLM(sys.argv[1], backend="local"), {"local": {"threads": 1}}  # for a busy machine
agent = Agent(llm, prompt="Be brief.", options={"max_tokens": 16}, config=config)
print(evaluate_sync("suite.yaml", agent, jobs=1, offline=sys.argv[2] == "True").model_dump_json())
"""


def cases():
    asked = [(land, f"Capital of {land}? One word.", city) for land, city in CAPITALS.items()]
    asked += [(f"{a} plus {b}", f"{a}+{b}? Only the number.", str(a + b)) for a, b in SUMS]
    return [{"name": name, "task": task, "expect": {"contains": answer}} for name, task, answer in asked]


def run(title, project, suite, model, offline=False):
    """Evaluate in a new process."""
    (project / "suite.yaml").write_text(yaml.safe_dump({"cases": suite}))
    # With an empty cache and no hub, a run that wanted the model would fail.
    no_model = {"HF_HOME": str(project / "empty"), "HF_HUB_OFFLINE": "1"} if offline else {}
    command = [sys.executable, "-c", EVALUATE, model, str(offline)]
    done = subprocess.run(command, cwd=project, env=os.environ | no_model, stdout=subprocess.PIPE, check=True)
    report = Report.model_validate_json(done.stdout)
    attempts = report.attempts
    click.echo(
        f"{title}: {sum(each.passed for each in attempts)} of {len(attempts)} passed, "
        f"{sum(each.calls_made for each in attempts)} calls made, "
        f"{sum(each.calls_reused for each in attempts)} reused, {report.seconds:.1f} s"
    )
    if errors := {each.case: each.problems for each in attempts if each.status == "error"}:
        raise click.ClickException(json.dumps(errors, indent=2))
    return attempts


def results(attempts):
    return [(each.case, each.status, each.text) for each in attempts]


def callers(attempts):
    return [each.case for each in attempts if each.calls_made]


@click.command(help=__doc__)
@click.option("--model", default="auto", show_default=True)
def main(model):
    suite = cases()
    with tempfile.TemporaryDirectory() as scratch:
        here = Path(scratch, "here")
        here.mkdir()
        first = run("First", here, suite, model)
        assert len(callers(first)) == 20

        there = Path(scratch, "there")
        shutil.copytree(here / "suite.recordings", there / "suite.recordings")
        again = run("Again, elsewhere and with no model", there, suite, model, offline=True)
        assert not callers(again) and results(again) == results(first)

        suite[0]["task"] = "Largest city of France? One word."
        edited = run("One case edited", there, suite, model)
        assert callers(edited) == ["France"] and results(edited)[1:] == results(first)[1:]


if __name__ == "__main__":
    main()
