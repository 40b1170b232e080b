"""Printing a command's results."""

import json
from collections.abc import Iterable, Sequence

import click

from minimal_agent.cli import echo, one_line


def echo_json(value: object) -> None:
    """Print a value as one line of JSON."""
    click.echo(json.dumps(value, default=str))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [
        list(header),
        *([one_line("" if cell is None else str(cell), 200) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        echo(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip(),
            dim=not number,
        )
