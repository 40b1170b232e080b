"""`minimal-agent eval`. `--help` imports this module."""

import sys
from pathlib import Path
from typing import Any

import click

from minimal_agent.cli import json_option
from minimal_agent_plugins._shared.cli.options import allow_option, backend_option, mode_option

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command("eval")
@click.argument("file", type=_INPUT)
@click.option(
    "--case", "-k", "cases", metavar="NAME", multiple=True, help="Only this case, or these: 'sql-*'."
)
@click.option("--repeats", type=_COUNT, metavar="N", help="Attempts at each case.")
@click.option("--jobs", "-j", type=_COUNT, metavar="N", help="Attempts at once. [default: 4]")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), metavar="S", help="Seconds, unless a case says."
)
@click.option("--max-cost", type=click.FloatRange(0), metavar="USD", help="The most that it all may cost.")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="The most tokens that it all may use.")
@click.option(
    "--min-pass-rate",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    metavar="RATE",
    help="Exit 0 if this share of each variant's attempts pass, and none has an error.",
)
@click.option("--fresh", is_flag=True, help="Reuse no recorded reply.")
@click.option("--offline", is_flag=True, help="Call no model. A request with no recording is an error.")
@click.option(
    "--recordings", type=click.Path(file_okay=False, path_type=Path), help="Where replies are kept."
)
@click.option("--prune", is_flag=True, help="Delete the outdated recordings of what ran.")
@click.option("--variant", metavar="NAME", multiple=True, help="Only this variant of the file.")
@click.option("--model", metavar="NAME", multiple=True, help="A model. Repeat it to compare.")
@click.option("--prompt", type=_INPUT, multiple=True, help="A system prompt's file. Repeat it to compare.")
@click.option("--agent", metavar="NAME", multiple=True, help="One of [agents.NAME]. Repeat it to compare.")
@click.option("--plugins", metavar="A,B,-C", multiple=True, help="A set of plugins. Repeat it to compare.")
@backend_option
@mode_option
@allow_option
@click.option("--max-turns", type=_COUNT, metavar="N", help="Model calls in a run.")
@click.option("--html", type=_OUTPUT, help="Write a report with each session to this file.")
@click.option("--no-redact", is_flag=True, help="Keep secrets in what is printed and written.")
@click.option("--junit", type=_OUTPUT, help="Write JUnit XML to this file.")
@json_option
def eval_command(file: Path, html: Path | None, junit: Path | None, as_json: bool, **flags: Any) -> None:
    """Run a file of cases, and check the answers. Exits 1 if a case fails."""
    from minimal_agent.cli import echo, echo_json
    from minimal_agent_plugins._shared.files import replace_file

    from ..redaction import Redactor
    from .cases import load_suite
    from .flag_variants import VARIANT_FLAGS, variants_for
    from .junit import junit_report
    from .page import html_report
    from .progress import evaluate_with_progress
    from .summary import as_data
    from .table import print_report

    if flags["prune"] and (given := [name for name in VARIANT_FLAGS if flags[name]]):
        raise click.UsageError(
            f"To prune, run every variant as the file has it, without --{given[0].replace('_', '-')}. "
            "What is not run would lose its recordings."
        )
    if flags["fresh"] and flags["offline"]:
        raise click.UsageError("--fresh reuses nothing and --offline calls nothing. Choose one.")
    suite = load_suite(file)
    choice = {name: flags.pop(name) for name in VARIANT_FLAGS}
    variants = variants_for(suite, choice)
    if choice["variant"] and not suite.judge:  # the same judge as when all are run
        flags["judged_by"] = variants_for(suite, choice | {"variant": ()})[0]
    least = flags.pop("min_pass_rate")
    redact = not flags.pop("no_redact")
    outputs = [(path, render) for path, render in ((html, html_report), (junit, junit_report)) if path]
    _prepare([path for path, _ in outputs], file)
    options = {name: value for name, value in flags.items() if value not in (None, ())}
    report = evaluate_with_progress(suite, variants, options)
    # Before anything is printed, so that a closed pipe loses no report.
    for path, render in outputs:
        replace_file(path, render(report, redact=redact).encode())
    shown = Redactor().within(report) if redact else report
    if as_json:
        echo_json(as_data(shown))
    else:
        print_report(shown)
    if html:
        echo(f"\nReport: {html.absolute().as_uri()}", err=True)
    sys.exit(0 if report.reaches(least) else 1)


def _prepare(outputs: list[Path], file: Path) -> None:
    """Find out that a report cannot be written before any money is spent."""
    from tempfile import TemporaryFile

    if len({path.resolve() for path in [file, *outputs]}) <= len(outputs):
        raise click.UsageError("The cases, --html and --junit each need a file of their own.")
    for path in outputs:
        if path.exists() and not path.is_file():
            raise click.UsageError(f"A report needs a regular file, which {path} is not.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise click.UsageError(f"Cannot write {path}: {error.strerror}.") from None
