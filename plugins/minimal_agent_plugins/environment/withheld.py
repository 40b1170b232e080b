"""What to keep out of a command's output. It blocks.

No mount can hide one object in git's store, and git needs what the user has staged or stashed.
"""

from collections.abc import Collection

from . import disk
from .names import within
from .repository import MAX_SCANNED, Index
from .rules import Rules
from .values import secret_values, telling_lines


def withheld(rules: Rules, secrets: Collection[str]) -> set[bytes]:
    """The values in the workspace's hidden files, and all the lines of the versions that git holds."""
    harmless = rules.harmless
    paths = [path for path in secrets if within(path, rules.root)]
    indexes = {path: harmless.index(path) for path in (f"{rules.root}/", *paths)}
    found: set[bytes] = set()
    for path in paths:
        content = disk.head(path, MAX_SCANNED, rules.root) or b""
        found |= secret_values(content) - _public(rules, indexes[path], path)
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


def _all_of(content: bytes) -> frozenset[bytes]:
    return secret_values(content[:MAX_SCANNED]) | telling_lines(content[:MAX_SCANNED])
