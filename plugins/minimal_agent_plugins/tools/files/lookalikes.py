"""Text and names that a model typed as they look, and not as they are."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING

from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Environment

from .content import counted
from .patterns import MATCH_SECONDS

if TYPE_CHECKING:
    import regex

MAX_TYPED = 20_000
_SPACES = "\u00a0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_BLANK = f" \t{_SPACES}"
_PLAIN_SPACES = str.maketrans(dict.fromkeys(_SPACES, " "))
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "''\"\"-----")
_TOKEN = re.compile(f"[{_BLANK}]+|\n|[^{_BLANK}\n]+")
_TAB_WIDTHS = (4, 8, 2, 3, 1)


def respelt(text: str, old: str, new: str) -> tuple[str, str] | None:
    """`old` and `new` with the file's own tabs and spaces, if one place differs from `old` only in those."""
    from difflib import SequenceMatcher

    if len(old) + len(new) > MAX_TYPED or not old.strip():
        return None
    typed = _TOKEN.findall(old)
    match = _only_match(text, typed)
    if match is None:
        return None
    actual = _TOKEN.findall(match[0])
    starts_line = match.start() == 0 or text[match.start() - 1] == "\n"
    indents: dict[str, str] = {}
    for index, (ours, theirs) in enumerate(zip(typed, actual, strict=True)):
        if _is_indent(typed, index, starts_line):
            if indents.setdefault(ours, theirs) != theirs:
                return None
        elif "\t" not in ours + theirs and len(ours) != len(theirs):
            return None
    widths = (width for width in _TAB_WIDTHS if all(_as_wide(*pair, width) for pair in indents.items()))
    width = next(widths, None)
    if width is None:
        return None
    wanted = _TOKEN.findall(new)
    result = list(wanted)
    for source, target, size in SequenceMatcher(None, typed, wanted).get_matching_blocks():
        result[target : target + size] = actual[source : source + size]
    for index, token in enumerate(wanted):
        if _is_indent(wanted, index, starts_line):
            result[index] = _indent(token, indents, width)
    return match[0], "".join(result)


def _only_match(text: str, tokens: list[str]) -> "regex.Match[str] | None":
    import regex

    run = f"(?<![{_BLANK}])[{_BLANK}]++"
    source = "".join(run if token[0] in _BLANK else regex.escape(token) for token in tokens)
    pattern = regex.compile(source, cache_pattern=False)
    with suppress(TimeoutError):
        first = pattern.search(text, timeout=MATCH_SECONDS)
        if first and not pattern.search(text, first.start() + 1, timeout=MATCH_SECONDS):
            return first
    return None


def _is_indent(tokens: list[str], index: int, starts_line: bool) -> bool:
    return tokens[index][0] in _BLANK and (tokens[index - 1] == "\n" if index else starts_line)


def _as_wide(one: str, other: str, tab_width: int) -> bool:
    return len(one.expandtabs(tab_width)) == len(other.expandtabs(tab_width))


def _indent(typed: str, known: dict[str, str], tab_width: int) -> str:
    """An indentation as the file would write it, judging by the `known` ones."""
    if typed in known:
        return known[typed]
    ours, theirs = "".join(known), "".join(known.values())
    if "\t" in theirs and "\t" not in ours:
        tabs, spaces = divmod(len(typed.expandtabs(tab_width)), tab_width)
        return "\t" * tabs + " " * spaces
    return typed.expandtabs(tab_width) if "\t" in ours and "\t" not in theirs else typed


def _looks(text: str) -> str:
    if text.isascii():
        return text
    plain = unicodedata.normalize("NFC", text).translate(_PLAIN_SPACES).translate(_PLAIN_MARKS)
    return plain if plain.isprintable() else "".join(c for c in plain if unicodedata.category(c) != "Cf")


def difference(text: str, old: str) -> str | None:
    """Where `old` comes closest to the text, and the first line that differs there."""
    lines, typed = text.split("\n"), old.strip("\n").split("\n")
    keys = ["".join(_looks(line).split()) for line in lines]
    wanted = ["".join(_looks(line).split()) for line in typed]
    counts = counted(keys)
    if whole := [key for key in wanted if key and key in counts]:
        rarest = min(whole, key=counts.__getitem__)
        start = keys.index(rarest) - wanted.index(rarest)
    else:
        start = next((index for index, key in enumerate(keys) if wanted[0] and wanted[0] in key), -1)
    if start < 0:
        return None
    for index, (theirs, ours) in enumerate(zip(lines[start:], typed, strict=False)):
        starts, ends = index == 0, index == len(typed) - 1
        if theirs == ours or (starts and theirs.endswith(ours)) or (ends and theirs.startswith(ours)):
            continue
        return f"At the closest place, line {start + index + 1} is {theirs[:300]!a}, not {ours[:300]!a}."
    return None


async def real_path(environment: Environment, workspace: Path, path: str) -> str:
    """`path` or, if that is missing, the one path that looks the same."""
    if path.isascii() and not set(path) & set(" '\""):
        return path
    with suppress(ToolError):  # the tool itself says what is wrong with the path
        entry = await environment.stat(workspace, path)
        if entry.kind != "missing":
            return path
        folder = await real_path(environment, workspace, dirname(entry.path) or ".")
        name = _looks(basename(entry.path))
        listing = await environment.walk(workspace, folder, depth=1, keep=lambda each: _looks(each) == name)
        if len(listing.entries) == 1:
            return listing.entries[0].path
        if folder != (dirname(entry.path) or "."):
            return join(folder, basename(entry.path))
    return path
