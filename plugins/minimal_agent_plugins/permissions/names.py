"""Matching a tool by name. What restricts knows all its names, and what allows only today's."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from minimal_agent.tools import AnyTool, origin_of


def matches(name: str | None, patterns: Iterable[str]) -> bool:
    return name is not None and any(
        fnmatchcase(name.casefold(), each.strip().casefold()) for each in patterns
    )


def may_mean(tool: AnyTool, patterns: Collection[str]) -> bool:
    """By any name that it has, had, or would have in a clash."""
    origin = origin_of(tool)
    if origin is None:
        return matches(tool.name, patterns)
    names = {origin.name, *origin.aliases}
    # Only patterns that spell the prefix out, or "*_file" would take in a tool named "file".
    prefixed = [each for each in patterns if each.strip().casefold().startswith(origin.prefix)]
    return any(matches(name, patterns) for name in (tool.name, *names)) or any(
        matches(name, prefixed) for name in (origin.unique_name, *(origin.prefix + each for each in names))
    )


def surely_means(tool: AnyTool, patterns: Collection[str]) -> bool:
    """By its present name. A wildcard does not take in a tool only because a clash gave it a prefix."""
    origin = origin_of(tool)
    if origin is None or not origin.clashed:
        return matches(tool.name, patterns)
    return any(
        each.strip().casefold() == tool.name.casefold()
        or (matches(tool.name, [each]) and matches(origin.name, [each]))
        for each in patterns
    )


def switch_names(tool: AnyTool) -> set[str]:
    """The names that switch it off."""
    names = {tool.name, tool.category or "other"}
    if origin := origin_of(tool):
        own = {origin.name, *origin.aliases}
        names |= {*own, origin.unique_name, *(origin.prefix + each for each in own)}
    return names
