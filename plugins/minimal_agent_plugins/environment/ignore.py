"""What .gitignore and .ignore files leave out."""

from contextlib import suppress
from functools import lru_cache

import regex
from wcmatch import glob

from minimal_agent.tools import ToolError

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


def rules_in(folder: str) -> IgnoreRules | None:
    """Like git, this reads only regular files: a cloned .gitignore could be a link to a device."""
    texts = []
    for name in (".git/info/exclude", ".gitignore", ".ignore"):
        with suppress(OSError, ToolError):
            texts.append(disk.read(folder, f"{folder}/{name}", 0, MAX_BYTES).decode("utf-8-sig", "replace"))
    return _compiled("\n".join(texts)) if texts else None
