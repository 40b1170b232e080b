"""Jupyter notebooks, shown and changed by cell. Nothing here touches a disk."""

import json
import re
from hashlib import sha256
from typing import Any

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import without_terminal_codes

Cell = dict[str, Any]

MAX_OUTPUT = 2000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def _text(value: str | list[str]) -> str:
    return "".join(value)


def source_of(cell: Cell) -> str:
    return _text(cell["source"])


class Notebook:
    """A notebook of format 4. Change `cells` by putting new cells in, and the rest keep their bytes."""

    def __init__(self, data: bytes) -> None:
        self._json = data.decode()
        document = json.loads(self._json.removeprefix("\ufeff"))
        self._has_ids = (document["nbformat"], document.get("nbformat_minor", 0)) >= (4, 5)
        self._stored: list[Cell] = document["cells"]
        self.cells = self._stored[:]

    @classmethod
    def parse(cls, path: str, data: bytes) -> "Notebook | None":
        """None for any other file, and for a damaged notebook, which can then be mended as text."""
        if not path.lower().endswith(".ipynb"):
            return None
        try:
            notebook = cls(data)
            notebook.render()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        return notebook

    def name(self, index: int) -> str:
        """A cell's id or, where it has none, its number from 1."""
        return str(self.cells[index].get("id", index + 1))

    def find(self, name: str) -> int:
        names = [self.name(index) for index in range(len(self.cells))]
        if names.count(name) > 1:
            raise ToolError(f"Several cells have the id {name}. Use edit_file.")
        if name not in names:
            raise ToolError(f"There is no cell {name!r}. The cells are: {', '.join(names[:100]) or 'none'}.")
        return names.index(name)

    def render(self) -> tuple[str, dict[int, str]]:
        """The cells with a summary of their outputs, and the images in base64 by the line that names each."""
        lines: list[str] = []
        images: dict[int, str] = {}
        for index, cell in enumerate(self.cells):
            lines += [f"[cell {self.name(index)}: {cell['cell_type']}]", *source_of(cell).split("\n")]
            for output in cell.get("outputs", ()):
                data = output.get("data", {})
                if kind := next((kind for kind in _IMAGES if kind in data), None):
                    images[len(lines)] = _text(data[kind])
                lines += _summary(output).split("\n")
        return "".join(f"{line}\n" for line in lines), images

    def replace(self, index: int, source: str, kind: str | None = None) -> None:
        """Its outputs go, since they came from other code."""
        cell = dict(self.cells[index])
        changes_kind = kind not in (None, cell["cell_type"])
        cell["cell_type"] = kind or cell["cell_type"]
        cell["source"] = source if isinstance(cell["source"], str) else source.splitlines(keepends=True)
        if cell["cell_type"] == "code":
            cell.pop("attachments", None)
            cell.update(execution_count=None, outputs=[])
        else:
            cell.pop("execution_count", None)
            cell.pop("outputs", None)
        self.cells[index] = dict(sorted(cell.items())) if changes_kind else cell

    def insert(self, index: int, source: str, kind: str) -> None:
        cell: Cell = {"cell_type": None, "metadata": {}, "source": []}
        if self._has_ids:  # not random, so that the cell that is approved is the one that is written
            cell["id"] = sha256(f"{index} {self._json}".encode()).hexdigest()[:8]
        self.cells.insert(index, cell)
        self.replace(index, source, kind)

    def dump(self) -> str:
        """The file, with new cells laid out like the rest of it."""
        text = self._json
        start, spans, end = _cell_spans(text)
        layout = re.match(r"[^{]*\{(\r?\n)([ \t]*)", text)
        newline, indent = layout.groups() if layout else ("", "")
        margin = newline + indent * 2
        stored = {id(cell): text[span] for cell, span in zip(self._stored, spans, strict=True)}
        cells = [
            stored.get(id(cell))
            or json.dumps(cell, indent=indent if layout else None, ensure_ascii=False).replace("\n", margin)
            for cell in self.cells
        ]
        between = text[spans[0].stop : spans[1].start] if len(spans) > 1 else f",{margin}"
        body = margin + between.join(cells) + newline + indent if cells else ""
        return text[:start] + body + text[end:]


def _cell_spans(text: str) -> tuple[int, list[slice], int]:
    """Where the inside of the list of cells starts, where each cell is, and where the inside ends."""

    def skip(position: int) -> int:
        gap = _BETWEEN.match(text, position)
        return gap.end() if gap else position

    position = text.index("{") + 1
    while True:
        key, position = _DECODER.raw_decode(text, skip(position))
        if key == "cells":
            break
        _, position = _DECODER.raw_decode(text, skip(position))
    start, spans = skip(position) + 1, []
    position = skip(start)
    while text[position] != "]":
        _, end = _DECODER.raw_decode(text, position)
        spans.append(slice(position, end))
        position = skip(end)
    return start, spans, position


def _summary(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if output["output_type"] == "error":
        kinds, text = ["error"], "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}"
    else:
        kinds = [kind for kind in data if kind != "text/plain"]
        text = _text(output.get("text") or data.get("text/plain", ""))
    text = without_terminal_codes(text).rstrip()
    if len(text) > MAX_OUTPUT:
        half = MAX_OUTPUT // 2
        gap = f"[{len(text) - MAX_OUTPUT:,} characters left out; grep searches them]"
        text = f"{text[:half]}\n{gap}\n{text[-half:]}"
    heading = f"[output: {', '.join(kinds)}]" if kinds else "[output]"
    return f"{heading}\n{text}" if text else heading
