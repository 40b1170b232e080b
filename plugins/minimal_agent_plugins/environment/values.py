"""Picks out of a hidden file's content what a command's output must not show."""

import re
from functools import lru_cache

from minimal_agent_plugins._shared.secret_names import looks_secret

MIN_LENGTH = 6
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+(?:=|:(?=[ \t"']))[ \t]*+("[^"\n]*+"|'[^'\n]*+'|[^\s,]++)"""
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*+:([^\s/]+)@")
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_-]{20,}")
# These are about a secret and are none themselves. Withheld, they would garble ordinary output.
_DESCRIBES = re.compile(
    r".*(url|uri|path|file|dir|host|domain|name|user|type|provider|method|ttl|enabled)", re.IGNORECASE
)
_STOCK_VALUE = re.compile(r"postgres|password|secret|changeme|example|default|\$\{\w+\}", re.IGNORECASE)


@lru_cache(maxsize=256)
def secret_values(content: bytes) -> frozenset[bytes]:
    """Passwords, tokens and the lines of keys."""
    text = content.decode(errors="replace")
    found = set(_URL_PASSWORD.findall(text))
    # In JSON, a key's lines are joined by a backslash and an n.
    found.update(filter(_looks_random, _LONG_WORD.findall(text.replace("\\n", "\n"))))
    for name, value in _ASSIGNMENT.findall(text):
        if looks_secret(name, "") and not _DESCRIBES.fullmatch(name):
            found.add(value.strip("\"'"))
    return _worth_withholding(found)


def telling_lines(content: bytes) -> frozenset[bytes]:
    """Its lines, apart from those that any such file has."""
    lines = (line.strip() for line in content.decode("utf-8-sig", "replace").splitlines())
    return _worth_withholding(
        {line for line in lines if not (line.startswith("-----") or line.endswith((":", "{", "[")))}
    )


def _looks_random(word: str) -> bool:
    is_mixed = all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return is_mixed or bool(re.fullmatch("[0-9a-f]{32,}", word))


def _worth_withholding(texts: set[str]) -> frozenset[bytes]:
    return frozenset(
        text.encode() for text in texts if len(text) >= MIN_LENGTH and not _STOCK_VALUE.fullmatch(text)
    )
