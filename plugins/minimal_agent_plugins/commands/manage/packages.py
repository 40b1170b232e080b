"""The installed distributions: what they need, and where they came from."""

import json
import re
from collections.abc import Iterable
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from minimal_agent.plugins import installed_plugins

OURS = "minimal-agent"
_OF_A_PLATFORM = re.compile(r"platform|os_name|python_|implementation")


def plugin_packages() -> set[str]:
    """The distributions of the third-party plugins."""
    entries = [entry for each in installed_plugins().values() for entry in (each.entry, *each.rivals)]
    return {str(canonicalize_name(entry.dist.name)) for entry in entries if entry.dist} - {OURS}


def find(name: str) -> Distribution | None:
    try:
        return distribution(name)
    except PackageNotFoundError:
        return None


def origin(package: Distribution) -> dict[str, Any]:
    """Its `direct_url.json`, which is empty if it came from an index."""
    return dict(json.loads(package.read_text("direct_url.json") or "{}"))


def with_dependencies(wanted: Iterable[Requirement], *, portable: bool = False) -> set[str]:
    """The installed ones of these and of all that they need. `portable` omits what only some platforms do."""
    seen: set[tuple[str, str]] = set()
    waiting = list(wanted)
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen and (package := find(name)):
                seen.add((name, extra))
                needed = _needs(package, extra)
                waiting += [
                    each for each in needed if not (portable and _OF_A_PLATFORM.search(str(each.marker)))
                ]
    return {name for name, _ in seen}


def our_extras() -> list[str]:
    """Those whose packages are all installed. They decide what the built-in plugins can do."""
    ours = distribution(OURS)

    def is_installed(extra: str) -> bool:
        return all(
            all(map(is_installed, each.extras)) if canonicalize_name(each.name) == OURS else find(each.name)
            for each in _needs(ours, extra)
        )

    return sorted(filter(is_installed, ours.metadata.get_all("Provides-Extra") or ()))


def without_implied(extras: set[str]) -> list[str]:
    """Those of our extras that none of the others brings."""
    # The build writes out an extra's own extras, so one that brings another has all its requirements.
    ours = distribution(OURS)
    needs = {extra: {str(each).partition(";")[0] for each in _needs(ours, extra)} for extra in extras}
    return sorted(extra for extra in extras if not any(needs[extra] < other for other in needs.values()))


def our_requirement(extras: Iterable[str]) -> Requirement:
    """This very version of minimal-agent."""
    return Requirement(f"{OURS}[{','.join(extras)}]=={distribution(OURS).version}")


def _needs(package: Distribution, extra: str) -> list[Requirement]:
    requirements = map(Requirement, package.requires or ())
    return [each for each in requirements if not each.marker or each.marker.evaluate({"extra": extra})]
