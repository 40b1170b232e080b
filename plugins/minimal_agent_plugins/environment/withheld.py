"""What to keep out of a command's output. It blocks.

No mount can hide one object in git's store, and git needs what the user has staged or stashed.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from minimal_agent_plugins._shared.paths import within
from minimal_agent_plugins._shared.secret_names import looks_secret

from . import disk
from .repository import MAX_SCANNED, Index
from .rules import Rules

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


def withheld(rules: Rules, secrets: Collection[str]) -> set[bytes]:
    """The values in the workspace's hidden files, and all the lines of the versions that git holds."""
    harmless = rules.harmless
    paths = [path for path in secrets if within(path, rules.root)]
    indexes = {path: harmless.index(path) for path in (f"{rules.root}/", *paths)}
    found: set[bytes] = set()
    for path in paths:
        content = disk.head(path, MAX_SCANNED, rules.root) or b""
        found |= _secret_values(content) - _public(rules, indexes[path], path)
    for index in set(filter(None, indexes.values())):
        committed_by_a_command = [
            (path, index.in_commit(path)) for path in paths if harmless.is_sealed(path) and index.blob(path)
        ]
        for path, content in (*index.uncommitted, *committed_by_a_command):
            if not (rules.is_listed(path) or harmless.may_show(path, content)):
                found |= _all_of(content) - _public(rules, index, path)
    return found


def _public(rules: Rules, index: Index | None, path: str) -> frozenset[bytes]:
    if index is None or index.blob(path) is None or rules.harmless.is_sealed(path):
        return frozenset()
    return _all_of(index.in_commit(path))


@lru_cache(maxsize=256)
def _secret_values(content: bytes) -> frozenset[bytes]:
    """Passwords, tokens and the lines of keys."""
    text = content.decode(errors="replace")
    found = set(_URL_PASSWORD.findall(text))
    # In JSON, a key's lines are joined by a backslash and an n.
    found.update(filter(_looks_random, _LONG_WORD.findall(text.replace("\\n", "\n"))))
    for name, value in _ASSIGNMENT.findall(text):
        if looks_secret(name, "") and not _DESCRIBES.fullmatch(name):
            found.add(value.strip("\"'"))
    return _worth_withholding(found)


def _all_of(content: bytes) -> frozenset[bytes]:
    """Its secret values, and its lines apart from those that any such file has."""
    content = content[:MAX_SCANNED]
    lines = (line.strip() for line in content.decode("utf-8-sig", "replace").splitlines())
    telling = {line for line in lines if not (line.startswith("-----") or line.endswith((":", "{", "[")))}
    return _secret_values(content) | _worth_withholding(telling)


def _looks_random(word: str) -> bool:
    is_mixed = all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return is_mixed or bool(re.fullmatch("[0-9a-f]{32,}", word))


def _worth_withholding(texts: set[str]) -> frozenset[bytes]:
    return frozenset(
        text.encode() for text in texts if len(text) >= MIN_LENGTH and not _STOCK_VALUE.fullmatch(text)
    )
