"""Looser forms of a `regex` pattern, which are quicker to look for and rule out most files and lines.

They may match more than it does, never less. Which characters a piece stands for is asked of `regex`,
so ripgrep need not agree with it on classes or on case.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import regex
from attrs import frozen

_PIECE = re.compile(
    r"""(?P<look>\(\?<?[=!])
    |(?P<open>\((?![?*])|\(\?(?:[:>]|P?<\w+>))
    |(?P<close>\))
    |(?P<repeat>[*+?]|\{\d+(?:,\d*)?\})[?+]?
    |(?P<bar>\|)
    |(?P<mark>[$^]|\\[bBAZmM])
    |(?P<again>\\[1-9](?!\d))
    |(?P<set>\.|\\[dDsSwW]|\\[pP]\{[\w=^ ]+\}|\[\^?+\]?+(?:\\.|\[:\^?\w+:\]|\[(?!:)|[^\[\]\\])*+\])
    |(?P<letter>\\(?:[\W_tnrfv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})|\{(?![\w,])|[^\\\[({])""",
    re.VERBOSE | re.DOTALL,
)
# What ripgrep makes of a byte that is not UTF-8. We make an escape of it, which anything might match.
_BAD_BYTE = r"\x{FFFD}"


@frozen
class _Piece:
    kind: str
    text: str
    inside: Sequence["_Piece"] = ()


def _parsed(pattern: "regex.Pattern[str]") -> list[_Piece] | None:
    """None if the pattern has syntax that is not known here, such as fuzzy matching."""
    source = re.sub(r"^\(\?[ims]+\)", "", pattern.pattern)  # these are in its flags
    levels: list[list[_Piece]] = [[]]
    position = 0
    while position < len(source):
        match = _PIECE.match(source, position)
        if not (match and match.lastgroup):
            return None
        kind, position = match.lastgroup, match.end()
        if kind == "close":
            levels.pop()
        elif kind in ("look", "open"):
            levels.append([])
            levels[-2].append(_Piece(kind, "", levels[-1]))
        else:
            levels[-1].append(_Piece(kind, match[kind]))
    return levels[0]


def _words(pieces: Sequence[_Piece]) -> Iterator[range]:
    """Where the runs of letters are that no count applies to."""
    kinds = "".join({"letter": "L", "repeat": "R"}.get(piece.kind, " ") for piece in pieces)
    return (range(*match.span()) for match in re.finditer("(?:L(?!R))+", kinds))


def clue(pattern: "regex.Pattern[str]") -> "regex.Pattern[str] | None":
    """The words of which every match holds one, if the pattern is more than those."""
    pieces = _parsed(pattern) or []
    if all(piece.kind in ("letter", "bar") for piece in pieces):
        return None
    bars = [index for index, piece in enumerate(pieces) if piece.kind == "bar"]
    words = []
    for start, end in pairwise([-1, *bars, len(pieces)]):
        branch = pieces[start + 1 : end]
        longest = max(_words(branch), key=len, default=None)
        if longest is None:
            return None
        words.append("".join(f"(?:{branch[index].text})" for index in longest))
    return regex.compile("|".join(words), pattern.flags, cache_pattern=False)


def for_ripgrep(pattern: "regex.Pattern[str]", multiline: bool) -> str | None:
    """A pattern that is in every file with a match."""
    pieces = _parsed(pattern)
    if not pieces:
        return None
    if all(piece.kind != "bar" for piece in pieces):  # ripgrep is quickest with one that starts with a word
        pieces = pieces[next((word.start for word in _words(pieces) if len(word) >= 3), 0) :]
    # Across lines, ripgrep misses an empty match at the end of a file.
    end = r"\r?(?m:$)" if pieces[-1].text == "$" and not multiline else ""
    return f"{_translated(pieces, pattern.flags, multiline)}{end}|{_BAD_BYTE}"


def _translated(pieces: Sequence[_Piece], flags: int, multiline: bool) -> str:
    def translated(piece: _Piece) -> str:
        match piece.kind:
            case "letter" | "set":
                return _characters(piece.text, flags, piece.kind == "set", multiline)
            case "repeat" | "bar":
                return piece.text
            case "open":
                return f"(?:{_translated(piece.inside, flags, multiline)})"
            case "again":
                return "(?s:.*)"
        return "(?m:^)" if piece.text == "^" else "(?:)"  # any other condition is left out

    return "".join(map(translated, pieces))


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
