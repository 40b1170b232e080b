"""What .gitignore and .ignore files leave out."""

import re
from collections.abc import Container, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent_plugins._shared.files import repository_top

from . import disk

if TYPE_CHECKING:
    import regex

MAX_BYTES = 256 * 1024
MATCH_SECONDS = 1.0
_FILES = {".git": ".git/info/exclude", ".gitignore": ".gitignore", ".ignore": ".ignore"}
_NOT_LITERAL = re.compile(r"\[.*\]|[*?\\/]")


class IgnoreRule:
    """One line of an ignore file."""

    def __init__(self, line: str) -> None:
        self.keeps = line.startswith("!")
        self._glob = line.removeprefix("!")
        self.anchored = "/" in self._glob.rstrip("/")
        self.clue: str = max(_NOT_LITERAL.split(self._glob), key=len)
        """Text that is in every path it matches. Most rules are never compiled, for want of it."""

    @cached_property
    def _pattern(self) -> "regex.Pattern[str]":
        import regex
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.CASE | glob.FORCEUNIX
        # To git, "a/**" is what is in "a", but not "a" itself.
        pattern = re.sub(r"/\*\*(/?)$", r"/**/*\1", self._glob).lstrip("/")
        return regex.compile("|".join(glob.translate(pattern, flags=flags)[0]) or "(?!)")

    def among(self, folder: str, names: Sequence[str]) -> list[str]:
        """The names that it matches, in a folder that is given from the ignore file's own."""
        above, match = folder if self.anchored else "", self._pattern.match
        if self.clue not in above:
            names = [name for name in names if self.clue in name]
        return [name for name in names if match(above + name, timeout=MATCH_SECONDS, concurrent=False)]


Ignores = tuple[tuple[int, Sequence[IgnoreRule]], ...]
"""Each folder's rules, outermost first, with the length of its path."""


@lru_cache(maxsize=256)
def _parsed(text: str) -> Sequence[IgnoreRule]:
    rules = []
    for line in text.splitlines():
        rule = line.rstrip(" ")
        rule += " " if rule.endswith("\\") and rule != line else ""
        if not rule.startswith("#") and rule.removeprefix("!").strip("/"):
            rules.append(IgnoreRule(rule))
    return rules


def with_rules_in(folder: str, outer: Ignores, names: Container[str] = _FILES) -> Ignores:
    """Like git, this reads only regular files: a cloned .gitignore could be a link to a device."""
    files = [file for name, file in _FILES.items() if name in names]
    contents = (disk.head(f"{folder}/{file}", MAX_BYTES, folder) for file in files)
    texts = [content.decode("utf-8-sig", "replace") for content in contents if content]
    return (*outer, (len(folder.rstrip("/")) + 1, _parsed("\n".join(texts)))) if texts else outer


def ignored(folder: str, names: Sequence[str], ignores: Ignores) -> set[str]:
    """Which of the names in a folder are left out. The name of a folder among them ends in a slash."""
    found: set[str] = set()
    all_names = "/".join(names)
    for prefix, rules in ignores:
        below = f"{folder.rstrip('/')}/"[prefix:]
        for rule in rules:
            if rule.clue in all_names or (rule.anchored and rule.clue in below):
                (found.difference_update if rule.keeps else found.update)(rule.among(below, names))
    return found


def inherited(root: str, start: str) -> Ignores:
    """The rules from above `start`, up to its repository or else the workspace."""
    chain = [Path(start), *Path(start).parents]
    top = repository_top(chain[0]) or (Path(root) if Path(root) in chain else chain[0])
    ignores: Ignores = ()
    for folder in reversed(chain[: chain.index(top)]):
        ignores = with_rules_in(str(folder.parent), ignores)
        if ignored(str(folder.parent), [f"{folder.name}/"], ignores):
            ignores = ()  # whoever names an ignored folder wants what is in it
    return ignores
