"""Finding secrets in text, in time linear in its length."""

import re
from collections.abc import Collection, Iterator

MARK = "[redacted:secret]"

# Each repeat is bounded, or possessive and entered only at the start of a word, so nothing is rescanned.
_WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_TOKENS = (
    r"sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{32,}+",
    r"[sr]k_(?:live|test)_\w{16,}+",
    r"gh[pousr]_\w{30,}+",
    r"github_pat_\w{30,}+",
    r"(?:glpat|tvly|xox[abeprs])-[\w-]{20,}+",
    r"(?:hf|npm)_[A-Za-z0-9]{30,}+",
    r"pypi-AgE[\w-]{30,}+",
    r"AIza[\w-]{35,}+",
    r"A[KS]IA[A-Z0-9]{16}\b",
    r"eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]++",
)
_KEY = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PATTERNS = [
    re.compile(pattern, re.ASCII | re.DOTALL)
    for pattern in (
        rf"{_WORD_START}({'|'.join(_TOKENS)})",
        # Code that only mentions the header has no key after it. A key that was cut short has no end.
        rf"(-----BEGIN {_KEY}(?=.{{0,200}}?[A-Za-z0-9+/]{{40}}).*?(?:-----END {_KEY}|\Z))",
        r"""://[^\s/:@"']{0,256}+:(?![${<])([^\s/@"]{1,256}+)@""",
        r"""(?i:authorization[\\"' ]{0,4}[:=][\\"' ]{0,4}(?:bearer|basic|token) )([\w.~+/=-]{16,}+)""",
    )
]


def scrub(text: str, known: Collection[str]) -> str:
    """The text with a mark for each secret. If it has none, the same object."""
    once = _replace(text, known)
    # A mark can lay bare the start of a token that was joined to it.
    return text if once is text else _replace(once, known)


def _replace(text: str, known: Collection[str]) -> str:
    pieces, done = [], 0
    for start, end in sorted(_spans(text, known)):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    cleaned = "".join([*pieces, text[done:]])
    return text if cleaned == text else cleaned


def _spans(text: str, known: Collection[str]) -> Iterator[tuple[int, int]]:
    for pattern in _PATTERNS:
        yield from (match.span(1) for match in pattern.finditer(text))
    for value in known:
        start = text.find(value)
        while start >= 0:
            yield start, start + len(value)
            start = text.find(value, start + len(value))
