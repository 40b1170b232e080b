"""Cutting text into chunks, and into the words that are matched."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

# About the 256 tokens that MiniLM reads.
CHUNK = 1000
MAX_TERMS = 64

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = regex.compile(rf"(?V1)([[{_UNSPACED}]&&\w]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+)")
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_COMMON = regex.compile(
    "a|an|and|are|as|at|be|by|did|do|does|for|from|has|have|how|i|in|is|it|m|me|my|of|on|or|our|s|"
    "that|the|their|these|this|to|was|we|what|when|which|who|with|you"
)


class Chunk(NamedTuple):
    first_line: int
    last_line: int
    text: str


def chunks(text: str) -> Iterator[Chunk]:
    """Whole lines where they fit, cut at a paragraph's end where one is near."""
    held: list[tuple[int, str]] = []
    size = 0
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        for piece in _pieces(line):
            blank = not piece.strip()
            if held and (size + len(piece) > CHUNK or (blank and size > CHUNK // 2)):
                yield _joined(held)
                held, size = [], 0
            if held or not blank:
                held.append((number, piece))
                size += len(piece) + 1
    if held:
        yield _joined(held)


def _pieces(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > CHUNK:
        end = line.rfind(" ", start + CHUNK // 2, start + CHUNK) + 1 or start + CHUNK
        yield line[start:end]
        start = end
    yield line[start:]


def _joined(held: list[tuple[int, str]]) -> Chunk:
    while not held[-1][1].strip():
        held.pop()
    rest = ("\n" * (number - before) + piece for (before, _), (number, piece) in pairwise(held))
    return Chunk(held[0][0], held[-1][0], held[0][1] + "".join(rest))


def terms(text: str, *, asking: bool = False) -> Iterator[str]:
    """Words, the parts of camelCase ones, and pairs of characters in scripts that have no spaces."""
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if word:
            yield word.casefold()
            if not word.islower() and len(parts := _HUMP.split(word)) > 1:
                yield from (part.casefold() for part in parts)
        else:
            yield from map("".join, pairwise(unspaced))
            if not asking or len(unspaced) == 1:
                yield from unspaced


def name_words(name: str) -> list[str]:
    """The words of snake_case, kebab-case or camelCase, in order."""
    return [part.casefold() for run in _RUN.finditer(name) for part in _HUMP.split(run[0])]


def match_expression(query: str) -> str:
    """Any of the query's words. Each is quoted and holds no quote, so none is FTS5 syntax."""
    words = list(dict.fromkeys(terms(query, asking=True)))
    telling = [word for word in words if not _COMMON.fullmatch(word)] or words
    return " OR ".join(f'"{word}"' for word in telling[:MAX_TERMS])
