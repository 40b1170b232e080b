"""Which tools a session has at all."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from minimal_agent.session import State
from minimal_agent.tools import AnyTool

from .config import PermissionsConfig, Profile


class Toggles(State):
    """Tools and categories that are off for this session. Switching one on never lifts a setting."""

    name = "permissions.toggle"
    rewinds = False

    def reset(self) -> None:
        self.off: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        (self.off.discard if data["on"] else self.off.add)(data["name"])

    def set(self, name: str, on: bool) -> None:
        """Switch a tool or a category on or off."""
        if on == (name in self.off):
            self.record(name=name, on=on)


def matches(name: str | None, patterns: Iterable[str]) -> bool:
    return name is not None and any(
        fnmatchcase(name.casefold(), each.strip().casefold()) for each in patterns
    )


def excluded(config: PermissionsConfig, tool: AnyTool) -> str | None:
    """The key of the setting that leaves a tool out, if one does."""
    named: dict[str, Profile] = {
        f"permissions.profiles.{name}": config.profiles[name] for name in config.profile
    }
    for table, profile in {"permissions": config, **named}.items():
        category = tool.category or "other"
        outcomes = {
            "tools_allow": all(matches(tool.name, each) for each in profile.tools_allow),
            "tools_deny": not any(matches(tool.name, each) for each in profile.tools_deny),
            "categories_allow": all(matches(category, each) for each in profile.categories_allow),
            "categories_deny": not any(matches(category, each) for each in profile.categories_deny),
            "mcp_allow": not tool.server or all(matches(tool.server, each) for each in profile.mcp_allow),
        }
        if key := next((key for key, passes in outcomes.items() if not passes), None):
            return f"{table}.{key}"
    return None
