"""Data as markdown, in which the data stays text."""

import csv
import io
import json
import re
from typing import Any

from minimal_agent.cli import markdown_block, markdown_text, printable
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import without_terminal_codes

from .config import View

MAX_CHARACTERS = 100_000
MAX_ROWS = 200
MAX_COLUMNS = 20


def as_markdown(data: str, view: View) -> tuple[str, str]:
    """The markdown, and a summary for the model. It blocks."""
    if view.view in ("table", "key-value", "list"):
        rows, unit = _rows(parsed(data), view), "items" if view.view == "list" else "rows"
        head = [] if view.view == "list" else [rows.pop(0)]
        shown = rows[:MAX_ROWS]
        lines = [f"- {_cell(row[0])}" for row in shown] if view.view == "list" else _table([*head, *shown])
        return _noting("\n".join(lines), len(shown), len(rows), unit)
    whole = without_terminal_codes(data)
    text = printable(whole[:MAX_CHARACTERS])
    if view.view != "markdown":
        languages = {"diff": "diff", "code": re.sub(r"[^\w+#-]", "", view.language)}
        text = markdown_block(text, languages.get(view.view, ""))
    return _noting(text, min(len(whole), MAX_CHARACTERS), len(whole), "characters")


def parsed(data: Any) -> Any:
    """Text that is JSON, as its value."""
    try:
        return json.loads(data) if isinstance(data, str) else data
    except (ValueError, RecursionError):
        return data


def _noting(text: str, shown: int, total: int, unit: str) -> tuple[str, str]:
    if shown == total:
        return text, f"{total:,} {unit}"
    summary = f"the first {shown:,} of {total:,} {unit}"
    # Above it, where no unclosed block can swallow the note.
    return f"*Only {summary} are shown.*\n\n{text}", summary


def _rows(data: Any, view: View) -> list[list[Any]]:
    """With a header first, unless it is a list."""
    if view.view == "list":
        return [[item] for item in (data if isinstance(data, list) else str(data).splitlines())]
    if view.view == "key-value":
        if not isinstance(data, dict):
            raise ToolError("a key-value view needs a JSON object.")
        return [["Key", "Value"], *([key, value] for key, value in data.items())]
    if isinstance(data, str):
        try:
            first = data.partition("\n")[0]
            data = list(csv.reader(io.StringIO(data, newline=""), delimiter=max(",\t;", key=first.count)))
        except csv.Error as error:
            raise ToolError(f"that is neither JSON nor CSV: {error}.") from None
    if isinstance(data, list) and data and all(isinstance(row, list) for row in data):
        if not view.columns:
            return [row for row in data if row]
        data = [dict(zip(data[0], row, strict=False)) for row in data[1:] if row]
    if not isinstance(data, list) or not all(isinstance(row, dict) for row in data):
        raise ToolError("a table needs a list of objects, a list of rows under a header, or CSV.")
    columns = view.columns or list(dict.fromkeys(key for row in data for key in row))
    return [list(columns), *([row.get(key) for key in columns[: MAX_COLUMNS + 1]] for row in data)]


def _table(rows: list[list[Any]]) -> list[str]:
    widest = max(1, *map(len, rows))
    width = min(widest, MAX_COLUMNS)
    lines = [f"| {' | '.join(map(_cell, [*row, *[None] * width][:width]))} |" for row in rows]
    note = [f"*Only the first {width} columns are shown.*", ""] if widest > width else []
    return [*note, lines[0], "|" + " --- |" * width, *lines[1:]]


def _cell(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return markdown_text(without_terminal_codes(text), 500)
