"""What .gitignore and .ignore files leave out."""

import os
from functools import lru_cache
from pathlib import Path

import regex
from wcmatch import glob

from . import disk

MAX_BYTES = 256 * 1024
MATCH_SECONDS = 1.0
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.CASE | glob.FORCEUNIX


class IgnoreRules:
    """One folder's rules. Each kind is joined into one expression, with the last rule first."""

    def __init__(self, text: str) -> None:
        by_name: list[str] = []
        by_path: list[str] = []
        for number, line in enumerate(text.splitlines()):
            rule = line.rstrip(" ")
            rule += " " if rule.endswith("\\") and rule != line else ""
            pattern = rule.removeprefix("!")
            if rule.startswith("#") or not pattern.strip("/"):
                continue
            anchored = "/" in pattern.rstrip("/")
            # To git, "a/**" is what is in "a", but not "a" itself.
            pattern = regex.sub(r"/\*\*(/?)$", r"/**/*\1", pattern).lstrip("/")
            for source in glob.translate(pattern, flags=_FLAGS)[0]:
                group = f"{'keep' if rule.startswith('!') else 'drop'}{number}"
                (by_path if anchored else by_name).append(f"(?P<{group}>{source})")
        self._by_name, self._by_path = (
            regex.compile("|".join(reversed(rules)) or "(?!)") for rules in (by_name, by_path)
        )

    def ignores(self, name: str, path: str) -> bool | None:
        """None if no rule speaks of it. A folder's name and path end in a slash."""
        matches = (
            self._by_name.match(name, timeout=MATCH_SECONDS, concurrent=False),
            self._by_path.match(path, timeout=MATCH_SECONDS, concurrent=False),
        )
        groups = [match.lastgroup for match in matches if match and match.lastgroup]
        return max(groups, key=lambda group: int(group[4:])).startswith("drop") if groups else None


_compiled = lru_cache(maxsize=256)(IgnoreRules)
Ignores = tuple[tuple[int, IgnoreRules], ...]
"""Innermost first, each with the length of its folder's path."""


def with_rules_in(folder: str, outer: Ignores) -> Ignores:
    """Like git, this reads only regular files: a cloned .gitignore could be a link to a device."""
    names = (".git/info/exclude", ".gitignore", ".ignore")
    contents = (disk.head(f"{folder}/{name}", MAX_BYTES, folder) for name in names)
    texts = [content.decode("utf-8-sig", "replace") for content in contents if content]
    return ((len(folder.rstrip("/")) + 1, _compiled("\n".join(texts))), *outer) if texts else outer


def is_ignored(path: str, is_folder: bool, ignores: Ignores) -> bool:
    name = path.rpartition("/")[2] + "/" * is_folder
    for prefix, rules in ignores:
        if (verdict := rules.ignores(name, path[prefix:] + "/" * is_folder)) is not None:
            return verdict
    return False


def inherited(root: str, start: str) -> Ignores:
    """The rules from above `start`, up to its repository or else the workspace."""
    chain = [Path(start), *Path(start).parents]
    repository = next((folder for folder in chain if os.path.lexists(folder / ".git")), None)
    top = repository or (Path(root) if Path(root) in chain else chain[0])
    ignores: Ignores = ()
    for folder in reversed(chain[: chain.index(top)]):
        ignores = with_rules_in(str(folder.parent), ignores)
        if is_ignored(str(folder), True, ignores):
            ignores = ()  # whoever names an ignored folder wants what is in it
    return ignores
