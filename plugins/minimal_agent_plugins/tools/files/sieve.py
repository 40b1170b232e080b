"""A pattern for ripgrep that matches every file in which a `regex` pattern could match.

It may match more: it only spares reading the other files. Which characters a piece stands for is asked
of `regex`, so the two programs need not agree on classes or on case.
"""

import re
from functools import cache

import regex

_PIECE = re.compile(
    r"""(?P<look>\(\?<?[=!])
    |(?P<open>\((?![?*])|\(\?(?:[:>]|P?<\w+>))
    |(?P<close>\))
    |(?P<repeat>[*+?]|\{\d+(?:,\d*)?\})[?+]?
    |(?P<mark>[|^$]|\\[bBAZmM])
    |(?P<again>\\[1-9](?!\d))
    |(?P<set>\.|\\[dDsSwW]|\\[pP]\{[\w=^ ]+\}|\[\^?+\]?+(?:\\.|\[:\^?\w+:\]|\[(?!:)|[^\[\]\\])*+\])
    |(?P<letter>\\(?:[\W_tnrfv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})|\{(?![\w,])|[^\\\[({])""",
    re.VERBOSE | re.DOTALL,
)
_MARKS = {"|": "|", "^": "(?m:^)"}  # any other is left out
# What ripgrep makes of a byte that is not UTF-8. We make an escape of it, which anything might match.
_BAD_BYTE = r"\x{FFFD}"


def sieve(pattern: "regex.Pattern[str]", multiline: bool) -> str | None:
    """None if the pattern has syntax that is not known here, such as fuzzy matching."""
    source = re.sub(r"^\(\?[ims]+\)", "", pattern.pattern)  # these are in its flags
    pieces: list[str] = []
    groups: list[tuple[int, bool]] = []  # where each open one starts, and whether it only looks around
    starts: list[tuple[str, int]] = []  # outside all groups: each piece's kind, and its index
    position = 0
    while position < len(source):
        match = _PIECE.match(source, position)
        if not (match and match.lastgroup):
            return None
        kind, text, position = match.lastgroup, match[match.lastgroup], match.end()
        if not groups:
            starts.append((kind, len(pieces)))
        if kind in ("look", "open"):
            groups.append((len(pieces), kind == "look"))
        elif kind == "close":
            start, looks = groups.pop()
            pieces[start:] = ["(?:)" if looks else f"(?:{''.join(pieces[start:])})"]
        elif kind == "repeat":
            pieces.append(text)
        elif match[0] == "$" and position == len(source) and not multiline:
            # Across lines, ripgrep misses an empty match at the end of a file.
            pieces.append(r"\r?(?m:$)")
        elif kind == "mark":
            pieces.append(_MARKS.get(text, "(?:)"))
        elif kind == "again":
            pieces.append("(?s:.*)")
        else:
            pieces.append(_characters(text, pattern.flags, kind == "set", multiline))
    first = 0 if "|" in pieces else _first_word(starts)
    return f"{''.join(pieces[first:])}|{_BAD_BYTE}"


def _first_word(starts: list[tuple[str, int]]) -> int:
    """Where the first three letters in a row are. ripgrep is quickest with a pattern that starts so."""
    kinds = [kind for kind, _ in starts]
    return next((index for at, (_, index) in enumerate(starts) if kinds[at : at + 3] == ["letter"] * 3), 0)


def _characters(piece: str, flags: int, is_set: bool, multiline: bool) -> str:
    """What matches in place of one character. A set is taken to hold all that is not ASCII."""
    found = regex.findall(piece, _alphabet()[: 128 if is_set else None], flags)
    members = "".join(rf"\x{{{ord(each):X}}}" for each in found if multiline or each != "\n")
    if is_set or not members:
        members += r"\x{80}-\x{10FFFF}"
    return rf"(?:[{members}]|\r\n)" if multiline and "\n" in found else f"[{members}]"


@cache
def _alphabet() -> str:
    """Unicode's first plane. No letter's other case is in another."""
    return "".join(map(chr, [*range(0xD800), *range(0xE000, 0x10000)]))
