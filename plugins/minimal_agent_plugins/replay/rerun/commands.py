"""`minimal-agent sessions rerun` and `sessions to-case`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agent, echo, echo_json, json_option
from minimal_agent_plugins.commands.sessions.api import manager, session_argument

_run_option = click.option(
    "--from-run", type=int, metavar="N", help="As `sessions show` numbers them. [default: the last]"
)
_files_option = click.option("--no-files", is_flag=True, help="Start with an empty workspace.")


@click.command("rerun")
@session_argument
@_run_option
@_files_option
@agent_options
@json_option
def rerun_command(session_id: str, from_run: int | None, no_files: bool, as_json: bool, **flags: Any) -> None:
    """Run a task again in a scratch copy, and show where the two runs part."""
    import asyncio

    from minimal_agent_plugins._shared.cli.questions import terminal_answerer

    from .again import rerun

    agent = configured_agent(session_id=session_id, **flags)
    with ExitStack() as stack:
        answerer = terminal_answerer(stack)
        report = asyncio.run(rerun(agent, session_id, from_run, files=not no_files, answerer=answerer))
    if as_json:
        echo_json(report.as_json())
    else:
        echo(str(report))
    sys.exit(1 if report.rerun.status == "error" else 0)


@click.command("to-case")
@session_argument
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="evals.yaml")
@_run_option
@click.option("--name", help="The case's name. [default: the task's first words]")
@_files_option
@json_option
def to_case_command(
    session_id: str, file: Path, from_run: int | None, name: str | None, no_files: bool, as_json: bool
) -> None:
    """Add a run to a case file, by default evals.yaml, with its files and starter checks."""
    import asyncio

    from attrs import asdict

    from .new_case import add_case

    added = asyncio.run(add_case(manager(), session_id, file, from_run, name=name, files=not no_files))
    if as_json:
        echo_json(asdict(added))
    else:
        echo(str(added))
