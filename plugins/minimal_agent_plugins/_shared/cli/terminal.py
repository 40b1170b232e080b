"""Printing text that a model, a tool or a file chose."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

import click

from minimal_agent.errors import ConfigError

# Controls, lone surrogates, and what reorders or hides text.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\U000e0000-\U000e001f]"
)


def printable(text: str) -> str:
    """The text with all that could drive a terminal spelt out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    """The text as one printable line, cut to `width`."""
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def echo(
    text: str = "", *, err: bool = False, nl: bool = True, dim: bool = False, fg: str | None = None
) -> None:
    """Print text that cannot drive the terminal."""
    safe = printable(text)
    click.echo(click.style(safe, dim=dim or None, fg=fg) if dim or fg else safe, err=err, nl=nl)


def echo_json(value: object) -> None:
    """Print a value as one line of JSON."""
    click.echo(json.dumps(value, default=str))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [list(header)]
    cells += ([one_line("" if cell is None else str(cell), 200) for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        echo(line.rstrip(), dim=number == 0)


def confirm(question: str, yes: bool) -> None:
    """Go on only if `--yes` was given or the person agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise ConfigError(f"{question} Nobody is here to confirm, so nothing was done. Pass --yes.")
    if not click.confirm(printable(question), err=True):
        sys.exit(1)
