"""Values that tools make anew on each run, such as ids, and the marks that stand for them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

_RANDOM = re.compile(
    r"(?<![0-9a-fA-F])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![0-9a-fA-F])"
    r"|(?<=/)tmp(?:\.[A-Za-z0-9]{10}|[a-z0-9_]{8})(?![\w-])"  # from mktemp, and Python's tempfile
)


class Varying:
    """One attempt's values. One varies if a tool's result is the first to have it."""

    def __init__(self, given: str, patterns: Sequence[re.Pattern[str]]) -> None:
        self._given, self._patterns = given, patterns
        self._varies: dict[str, bool] = {}
        self._listed: set[str] = set()
        """Those that a suite's pattern found. They are known again without the text around them."""

    def mark(self, text: str, from_tool: bool, marks: dict[str, str]) -> str:
        """The text as it is compared. `marks` has each value's mark in this request, and grows."""
        spans = []
        for pattern in (_RANDOM, *self._patterns):
            for found in pattern.finditer(text):
                value = found[0]
                if value and value not in self._varies:
                    self._varies[value] = from_tool and value not in self._given
                if self._varies.get(value):
                    spans.append(found.span())
                    if not _RANDOM.fullmatch(value) and pattern is not _RANDOM:
                        self._listed.add(value)
        if not from_tool:
            spans += _spans_of(self._listed, text)
        mark_of = {value: mark for mark, value in marks.items()} if spans else {}

        def mark(value: str) -> str:
            new = f"<eval:value{len(marks) + 1}>"
            if value in self._listed:
                # Two timestamps are equal on one run and not on the next, so each place has its own mark.
                marks[new] = value
                return new
            if value not in mark_of:
                mark_of[value], marks[new] = new, value
            return mark_of[value]

        return _replaced(text, spans, mark)

    def in_reply(self, text: str, marks: Mapping[str, str]) -> str:
        """A reply's text, with its request's marks in place of their values."""
        mark_of = {value: mark for mark, value in marks.items()}
        spans = [found.span() for found in _RANDOM.finditer(text) if found[0] in mark_of]
        return _replaced(text, spans + _spans_of(self._listed & mark_of.keys(), text), mark_of.__getitem__)


def _spans_of(values: Iterable[str], text: str) -> list[tuple[int, int]]:
    return [
        found.span()
        for value in values
        if value in text
        for found in re.finditer(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text)
    ]


def _replaced(text: str, spans: list[tuple[int, int]], change: Callable[[str], str]) -> str:
    """Of two spans that overlap, the earlier wins, and then the longer."""
    pieces, done = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += [text[done:start], change(text[start:end])]
            done = end
    return "".join([*pieces, text[done:]])
