"""The diff that a person approves, and the part of it that the model is shown."""

import re
from collections.abc import Iterator
from itertools import islice

from .changes import shared_ends
from .content import as_text, counted

MAX_DIFF_LINES = 1000
MAX_DIFF_CHARACTERS = 100_000
MAX_RESULT_LINES = 60
MAX_RESULT_LINE = 300
_CONTEXT = 3


def diff(before: str | bytes, after: str | bytes) -> str:
    """Unified hunks for a person to approve. It says so if it leaves anything out."""
    old, new = ((as_text(side) if isinstance(side, bytes) else side).split("\n") for side in (before, after))
    if not old[-1] and not new[-1]:
        del old[-1], new[-1]
    lines: list[str] = []
    size = 0
    for in_old, in_new in _regions(old, new):
        if old[in_old] == new[in_new]:
            continue
        if size > MAX_DIFF_CHARACTERS:
            return "\n".join(lines)[:MAX_DIFF_CHARACTERS] + "\n[More changes are not shown]"
        hunks = _hunks(old[in_old], new[in_new], in_old.start, in_new.start)
        lines += hunks
        size += sum(map(len, hunks))
    text = "\n".join(lines)
    if (excess := len(text) - MAX_DIFF_CHARACTERS) > 0:
        return f"{text[:MAX_DIFF_CHARACTERS]}\n[{excess:,} more characters not shown]"
    return text


def _regions(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Both texts in pieces, cut inside unchanged stretches, so that distant changes are diffed apart."""
    old_start = new_start = 0
    if max(len(old), len(new)) > MAX_DIFF_LINES:
        in_old, in_new = counted(old), counted(new)
        unique = {line: index for index, line in enumerate(new) if in_old[line] == in_new[line] == 1}
        for i, line in enumerate(old):
            j = unique.get(line, -1)
            if min(i - old_start, j - new_start) < _CONTEXT:
                continue
            if old[i - _CONTEXT : i + _CONTEXT] == new[j - _CONTEXT : j + _CONTEXT]:
                yield slice(old_start, i), slice(new_start, j)
                old_start, new_start = i, j
    yield slice(old_start, None), slice(new_start, None)


def _hunks(old: list[str], new: list[str], old_start: int, new_start: int) -> list[str]:
    from difflib import unified_diff

    head, tail = (max(count - _CONTEXT, 0) for count in shared_ends(old, new))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_DIFF_LINES:  # matching lines up takes quadratic time
        old_part, new_part = old[: MAX_DIFF_LINES // 2], new[: MAX_DIFF_LINES // 2]
        lines = [f"@@ -1,{len(old)} +1,{len(new)} @@"]
        lines += [f"-{line}" for line in old_part] + [f"+{line}" for line in new_part]
        lines.append(
            f"[{len(old) - len(old_part):,} old and {len(new) - len(new_part):,} new lines not shown]"
        )
    else:
        lines = list(islice(unified_diff(old, new, n=_CONTEXT, lineterm=""), 2, None))
    shifts = {"-": old_start + head, "+": new_start + head}
    return [_shifted(line, shifts) if line.startswith("@@") else line for line in lines]


def _shifted(header: str, shifts: dict[str, int]) -> str:
    return re.sub(r"([-+])(\d+)", lambda start: f"{start[1]}{int(start[2]) + shifts[start[1]]}", header)


def changed_lines(hunks: str) -> list[str]:
    return [line for line in hunks.split("\n") if line.startswith(("-", "+"))]


def excerpt(hunks: str) -> list[str]:
    """The start of a diff, with its long lines cut."""
    lines = hunks.split("\n") if hunks else []
    shown = [
        line[:MAX_RESULT_LINE] + "…" * (len(line) > MAX_RESULT_LINE) for line in lines[:MAX_RESULT_LINES]
    ]
    if len(lines) > MAX_RESULT_LINES:
        shown.append("[The rest was changed as asked too.]")
    return shown
