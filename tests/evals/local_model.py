"""Score the embedded model on the built-in tools, by the CLI: `python -m tests.evals.local_model`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from pathlib import Path

import click

from tests.evals.question import mentions

HERE = Path(__file__).parent
CLI = Path(sysconfig.get_path("scripts")) / "minimal-agent"


def tools_that_ran(workspace):
    """The calls that ended well, by the session's own audit trail."""
    logs = workspace.rglob("events.jsonl")
    events = [json.loads(line) for log in logs for line in log.read_bytes().splitlines()]
    ended = [event["payload"] for event in events if event["type"] == "tool.end"]
    return [call["name"] for call in ended if call["status"] == "ok"]


def ask(question, model):
    """Put one question to a new process, in a new copy of the workspace."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace = shutil.copytree(HERE / "workspace", Path(scratch) / "workspace")
        flags = ["--backend", "local", "--model", model, "--allow", "run_shell", "--max-turns", "4"]
        done = subprocess.run(
            [CLI, "run", question, "--json", *flags],
            cwd=workspace,
            env={name: value for name, value in os.environ.items() if name != "SESSIONS_DIR"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if not done.stdout:
            raise click.ClickException(done.stderr)
        return json.loads(done.stdout)["text"] or "", tools_that_ran(workspace)


@click.command(help=__doc__)
@click.option("--model", default="auto", show_default=True)
@click.option("--questions", type=click.File("rb"), default=HERE / "questions.toml")
@click.option("--target", default=9, show_default=True, help="Exit with 1 below this score.")
def main(model, questions, target):
    cases = tomllib.load(questions)["question"]
    score = 0
    began = time.monotonic()
    for case in cases:
        asked = time.monotonic()
        answer, tools = ask(case["ask"], model)
        solved = bool(tools) and mentions(answer, case["expect"])
        score += solved
        click.echo(f"{'pass' if solved else 'FAIL'} {time.monotonic() - asked:5.1f} s  {case['ask']}")
        click.echo(f"{'':14}{', '.join(tools) or 'no tool'}: {answer[:200]!r}")
    click.echo(f"{model}: {score} of {len(cases)} in {time.monotonic() - began:.0f} s")
    sys.exit(score < target)


if __name__ == "__main__":
    main()
