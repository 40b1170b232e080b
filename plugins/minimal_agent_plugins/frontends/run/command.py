"""The flags of `run`."""

import select
import sys
from pathlib import Path
from typing import Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import agent_options, configured_agent, echo
from minimal_agent_plugins._shared.cli.preload import import_http_client
from minimal_agent_plugins._shared.extras import require_extra

from .api import hand_over
from .latest import chosen_session, continue_option
from .report import ReportingCommand

MAX_PIPED_BYTES = 10 << 20


@click.command(cls=ReportingCommand)
@click.argument("task", nargs=-1)
@click.option("--session", "session_id", metavar="ID", help="Go on with this session.")
@continue_option
@agent_options
@click.option(
    "--image",
    "images",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Attach an image or a PDF.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the answer.")
@click.option(
    "--events", "as_events", is_flag=True, help="Print JSON lines as it works. The last is the result."
)
@click.option(
    "--schema",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Answer in JSON that fits this JSON Schema.",
)
def run(
    task: tuple[str, ...],
    session_id: str | None,
    go_on: bool,
    images: tuple[Path, ...],
    as_json: bool,
    as_events: bool,
    schema: Path | None,
    **options: Any,
) -> None:
    """Give the agent a task. Piped input joins it."""
    import asyncio

    from .job import Job

    output = _answer_type(schema) if schema else None
    session_id = chosen_session(session_id, go_on, options)
    text = "\n\n".join(part for part in (" ".join(task), _piped()) if part.strip())
    if not text and (images or not session_id):
        raise click.UsageError("Give a task, as an argument or on standard input.")
    if session_id:
        hand_over(session_id, options)
    import_http_client()
    agent = configured_agent(session_id=session_id, **options)
    job = Job(
        agent,
        text,
        as_json,
        images,
        session_id,
        plugins_given=options["plugins"] is not None,
        as_events=as_events,
        output=output,
    )
    sys.exit(asyncio.run(job.run()))


def _answer_type(schema: Path) -> type:
    require_extra("--schema", "automation")
    from .schema import answer_type

    return answer_type(schema)


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        echo("Waiting for piped input. If there is none, add: < /dev/null", err=True, dim=True)
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise ConfigError(
            "The piped input is over the limit of 10 MiB. Save it to a file, and name that in the task."
        )
    return data.decode("utf-8-sig", "replace")
