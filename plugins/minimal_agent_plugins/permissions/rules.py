"""Matching a call against a rule."""

import os
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from minimal_agent.tools import Access, AnyTool, origin_of

from .config import PermissionsConfig, Rule, anchored
from .names import matches, may_mean, surely_means
from .shell_lines import is_within, runs

_PATHS = {"read": "read", "search": "read", "write": "write", "outside": "write"}


class Target:
    """An access as it stands on the disk, which is looked at once for all the rules."""

    def __init__(self, access: Access) -> None:
        self.access = access

    @cached_property
    def root(self) -> str:
        return os.path.realpath(self.access.root or ".")

    @cached_property
    def written(self) -> str:
        return os.path.normpath(self._given)

    @cached_property
    def real(self) -> str:
        """With its links resolved."""
        return os.path.realpath(self._given)

    @property
    def _given(self) -> Path:
        return Path(self.root, os.path.expanduser(self.access.target))  # noqa: PTH111


def matches_tool(rule: Rule, tool: AnyTool, *, allowing: bool = False) -> bool:
    if rule.plugin:
        origin = origin_of(tool)
        if not (origin and matches(origin.plugin, [rule.plugin])):
            return False
    elif allowing and rule.tool and rule.tool != "*" and (origin := origin_of(tool)) and origin.unsettled:
        return False  # the name may be meant for a tool that is down
    means = surely_means if allowing and not rule.plugin else may_mean
    return (not rule.tool or means(tool, [rule.tool])) and (
        not rule.server or matches(tool.server, [rule.server])
    )


def is_allowed(rules: Sequence[Rule], access: Access) -> bool:
    """Whether allow rules cover it. Each command of a list may have a rule of its own."""
    if access.kind == "network":  # a rule for every tool's hosts is about the web, and not about commands
        return any(each.host == "*" and each.tool not in (None, "*") for each in rules)
    if access.kind == "run":
        return not access.altered and is_within(
            access.target, [each.command for each in rules if each.command]
        )
    target = Target(access)
    return any(covers(each, target) for each in rules if not each.command)


def covers(rule: Rule, target: Target) -> bool:
    """Whether it surely applies to what is really reached, as an allow rule must. It looks at the disk."""
    access = target.access
    if rule.host:
        return access.kind == "host" and matches(access.target.rstrip("."), [_host(rule.host)])
    if rule.path:
        return _concerns(rule, access) and path_matches(rule.path, target.root, target.real, fold=False)
    return True


def touches(rule: Rule, target: Target, *, strictly: bool) -> bool:
    """Whether it may apply, as an ask or deny rule does. It looks at the disk.

    `strictly` counts what could get there indirectly: a search above the path, or any command.
    For a rule that names a command, it counts one whose words the shell would compute.
    """
    access = target.access
    if rule.command:
        found = runs(access.target, rule.command) if access.kind == "run" else "no"
        return found == "yes" or (strictly and found == "maybe")
    if rule.host:
        # A command that has the network can reach any host.
        return covers(rule, target) or access.kind == "network"
    if not rule.path:
        return True
    if strictly and access.kind == "run":
        return True
    if not _concerns(rule, access):
        return False
    if strictly and access.kind == "search":
        fixed = Path(target.root, os.path.expanduser(rule.path).split("*")[0])  # noqa: PTH111
        if (
            "/" not in rule.path.strip("/")
            or fixed.is_relative_to(target.real)
            or "*" in rule.path.rpartition("/")[0]
        ):
            return True
    return any(path_matches(rule.path, target.root, form) for form in {target.written, target.real})


def path_matches(pattern: str, root: str, path: str, *, fold: bool = True) -> bool:
    """As in .gitignore: a folder stands for all below it, and a bare name matches at any depth."""
    return bool(_expression(pattern, root, os.environ.get("HOME"), fold).match(_as_folder(path)))


@lru_cache(maxsize=8192)
def _expression(pattern: str, root: str, home: str | None, fold: bool) -> re.Pattern[str]:
    """`home` is only part of the key, since a pattern may start with a tilde."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | (glob.IGNORECASE if fold else 0)
    return re.compile("|".join(glob.translate(f"{anchored(pattern, root)}/**", flags=flags)[0]))


def _as_folder(path: str) -> str:
    """In this form "a/**" matches "a" too."""
    return f"{os.path.normpath(path)}/"


class DeniedPaths:
    """Deny rules for paths, as the environment enforces them: in searches and in the sandbox too."""

    lifetime = "process"

    def __init__(self, config: PermissionsConfig) -> None:
        self._rules = [rule for rule in config.deny if rule.path and not (rule.tool or rule.server)]
        self._expressions = lru_cache(maxsize=64)(self._compile)

    def _compile(self, workspace: str) -> list[tuple[Rule, re.Pattern[str]]]:
        home = os.environ.get("HOME")
        return [(rule, _expression(rule.path or "", workspace, home, True)) for rule in self._rules]

    def places(self, workspace: str) -> list[tuple[str, bool]]:
        if not self._rules:
            return []
        from wcmatch import glob

        found = []
        for rule in self._rules:
            pattern = anchored(rule.path or "", workspace)
            if pattern.startswith(f"{glob.escape(workspace)}/"):
                continue
            if deep := "**" in pattern:
                pattern = pattern.partition("**")[0].partition("{")[0].rpartition("/")[0] or "/"
            # A folder that cannot be listed gives no match, though its files can still be opened.
            paths = {pattern, *glob.glob(pattern, flags=glob.DOTGLOB | glob.BRACE | glob.IGNORECASE)}
            found += [(path, deep) for path in sorted(paths)]
        return found

    def refusal(self, workspace: str, path: str, *, writing: bool) -> str | None:
        if not self._rules:
            return None
        folder = _as_folder(path)
        for rule, expression in self._expressions(workspace):
            if expression.match(folder) and (writing or rule.access != "write"):
                return f"it matches {{{rule}}}. Only the user can lift that, by changing the settings."
        return None


def _concerns(rule: Rule, access: Access) -> bool:
    return access.kind in _PATHS and rule.access in (None, _PATHS[access.kind])


def _host(pattern: str) -> str:
    """People paste whole addresses, and write names in their own script."""
    name = pattern.strip().rpartition("://")[2].partition("/")[0].rstrip(".")
    return ".".join(label if label.isascii() else label.encode("idna").decode() for label in name.split("."))
