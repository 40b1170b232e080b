"""Searching text, and keeping a bounded account of what matched."""

import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import is_binary

from .content import as_text
from .patterns import MATCH_SECONDS

if TYPE_CHECKING:
    import regex

Mode = Literal["files_with_matches", "content", "count"]

MAX_LINES = 250
MAX_LINE = 400
MAX_SECONDS = 30


class Search:
    def __init__(self, pattern: "regex.Pattern[str]", mode: Mode, context: int, multiline: bool) -> None:
        """Blocks."""
        from .sieve import clue, for_ripgrep

        self._clue = clue(pattern)
        self._looks_ahead = any(mark in pattern.pattern for mark in ("(?=", "(?!", r"\Z"))
        self.for_ripgrep = for_ripgrep(pattern, multiline)
        self._pattern, self._mode, self._context, self.multiline = pattern, mode, context, multiline
        self._seconds_left: float = MAX_SECONDS
        """Of CPU, for matching alone: a slow disk or a busy machine does not cut a search short."""
        self._deadline = 0.0
        self.lines: list[str] = []
        self.stopped: str | None = None
        """Why the search ended early."""
        self.cut: str | None = None
        """How to see more of the first line that was cut."""
        self.quoted: set[str] = set()
        """The files of which lines are shown."""

    def add(self, files: Mapping[str, bytes]) -> None:
        """Blocks."""
        self._deadline = time.thread_time() + self._seconds_left
        for path, data in files.items():
            if self.stopped:
                return
            if not is_binary(data):
                try:
                    self._search(path, as_text(data))
                except (TimeoutError, MemoryError):
                    raise ToolError(f"The pattern takes too long on {path}. Make it simpler.") from None
        self._seconds_left = self._deadline - time.thread_time()

    def _search(self, path: str, text: str) -> None:
        spans = self._spans(text)
        if self._mode == "content":
            self._show(path, text, spans)
        elif self._mode == "count":
            if count := sum(1 for _ in spans):
                self._emit(f"{path}:{count}")
        elif next(spans, None):
            self._emit(path)

    def _emit(self, line: str) -> None:
        if len(self.lines) < MAX_LINES:
            self.lines.append(line)
        else:
            self.stopped = f"Only the first {MAX_LINES} lines are shown. Narrow the pattern, path or glob."

    def _spans(self, text: str) -> Iterator[tuple[int, int, int]]:
        """For each match, where its first line starts, where it starts, and where its last line ends."""
        position = 0
        while position < len(text) and not self.stopped:
            if time.thread_time() > self._deadline:
                self.stopped = f"The search stopped after {MAX_SECONDS} s. Narrow the path or glob."
                return
            limit = len(text)
            if self._clue:
                if not (word := self._clue.search(text, position, timeout=MATCH_SECONDS, concurrent=True)):
                    return
                if not self.multiline:
                    position = text.rfind("\n", 0, word.start()) + 1
                    limit = limit if self._looks_ahead else _line_end(text, position)
            match = self._pattern.search(text, position, limit, timeout=MATCH_SECONDS, concurrent=True)
            if match is None and limit < len(text):
                position = limit + 1
                continue
            if match is None or (match.start() == len(text) and text.endswith("\n")):
                return
            start = text.rfind("\n", 0, match.start()) + 1
            end = _line_end(text, max(match.start(), match.end() - 1) if self.multiline else match.start())
            if match.end() > end and not self.multiline:  # as `\s` can, it ran on into the next line
                match = self._pattern.search(text, start, end, timeout=MATCH_SECONDS, concurrent=True)
            if match:
                yield start, match.start(), end
            position = end + 1

    def _show(self, path: str, text: str, spans: Iterator[tuple[int, int, int]]) -> None:
        position, number = 0, 1  # of the first line that has not been shown or passed

        def lines_until(end: int, mark: str, most: int = MAX_LINES + 1, focus: int = 0) -> None:
            nonlocal position, number
            while position < min(end, len(text)) and most and not self.stopped:
                stop = _line_end(text, position)
                self._emit(f"{path}{mark}{number}{mark}{_excerpt(text, position, stop, focus)}")
                self.quoted.add(path)
                # read_file shows a notebook's cells, and not its lines.
                if stop - position > MAX_LINE and not self.cut and not path.endswith(".ipynb"):
                    column = max(focus - position - MAX_LINE, 0) if focus < stop else 0
                    self.cut = (
                        f"Long lines are cut. For more of {path}:{number}, use read_file with "
                        f"offset={number - 1}, limit=1{f', column={column}' if column else ''}."
                    )
                position, number, most = stop + 1, number + 1, most - 1

        for start, focus, end in spans:
            if position:
                lines_until(start, "-", self._context)
            lead = start
            for _ in range(min(self._context, MAX_LINES // 2)):
                if lead > position:
                    lead = text.rfind("\n", 0, lead - 1) + 1
            if self._context and self.lines and (lead > position or not position):
                self._emit("--")
            position, number = lead, number + text.count("\n", position, lead)
            lines_until(start, "-")
            lines_until(end + 1, ":", focus=focus)
        if position:
            lines_until(len(text), "-", self._context)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _excerpt(text: str, start: int, end: int, focus: int) -> str:
    """A line, or the part of a long one around `focus`."""
    first = max(start, min(focus - MAX_LINE // 4, end - MAX_LINE))
    last = min(end, first + MAX_LINE)
    return "…" * (first > start) + text[first:last] + "…" * (last < end)
