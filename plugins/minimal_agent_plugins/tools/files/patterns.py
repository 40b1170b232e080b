"""The model's globs and regular expressions, compiled so that none can hang or exhaust the process."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from minimal_agent.tools import ToolError

if TYPE_CHECKING:
    import regex

MAX_PATTERN = 4096
MAX_REPEATS = 20_000
MAX_ALTERNATIVES = 200
MATCH_SECONDS = 2.0

_TOKEN = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,\d*)?\}|."


def _require_short(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"The pattern is over {MAX_PATTERN:,} characters.")


def path_matcher(pattern: str, *, anywhere: bool = False) -> Callable[[str], bool]:
    """With `anywhere`, a glob with no slash matches at any depth, and a leading "!" negates."""
    import regex
    from wcmatch import glob

    _require_short(pattern)
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    negated = anywhere and pattern.startswith("!")
    try:
        sources, _ = glob.translate(
            pattern[negated:].removeprefix("./"),
            flags=flags | glob.MATCHBASE * anywhere,
            limit=MAX_ALTERNATIVES,
        )
        compiled = regex.compile("|".join(sources) or "(?!)")
    except Exception as error:  # wcmatch keeps its exception classes private
        raise ToolError(f"The glob {pattern!r} is invalid: {error}") from error

    def matches(path: str) -> bool:
        try:
            return bool(compiled.match(path, timeout=MATCH_SECONDS)) != negated
        except TimeoutError:
            raise ToolError(f"The glob {pattern!r} takes too long to match. Use fewer stars.") from None

    return matches


def expression(pattern: str, *, case_sensitive: bool, multiline: bool) -> "regex.Pattern[str]":
    import regex

    _require_short(pattern)
    if _unrolled_size(pattern) > MAX_REPEATS:
        raise ToolError(f"The pattern's counts, such as {{100}}, multiply to over {MAX_REPEATS:,}.")
    flags = regex.MULTILINE | (0 if case_sensitive else regex.IGNORECASE) | (regex.DOTALL if multiline else 0)
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise ToolError(
            f"Invalid regular expression: {error}. Put a backslash before characters meant literally."
        ) from None


def _unrolled_size(pattern: str) -> int:
    """Compiling copies a counted repeat that many times, and has no timeout."""
    groups, last = [0], 0
    for token in re.finditer(_TOKEN, pattern, re.DOTALL):
        if token[0] == "(":
            groups.append(0)
        elif token[1]:
            count = max(int(token[1]), 1)
            groups[-1] += last * (count - 1)
            last *= count
        elif not token[0].isspace():
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)
