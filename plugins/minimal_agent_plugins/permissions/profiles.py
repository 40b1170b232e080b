"""Which tools a session has at all."""

from collections.abc import Mapping
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.session import State
from minimal_agent.tools import AnyTool

from .config import PermissionsConfig, Profile
from .names import matches, may_mean, surely_means


class Toggles(State):
    """Tools and categories that are off for this session. Switching one on never lifts a setting."""

    name = "permissions.toggle"
    rewinds = False

    def reset(self) -> None:
        self.off: set[str] = set()
        self.off_by_owner: set[str] = set()
        """Those that the session's owner may switch on again. The rest are the app's choice."""

    def apply(self, data: Mapping[str, Any]) -> None:
        (self.off.discard if data["on"] else self.off.add)(data["name"])
        (self.off_by_owner.add if data.get("by_owner") else self.off_by_owner.discard)(data["name"])

    def set(self, name: str, on: bool) -> None:
        """Switch a tool or a category on or off."""
        if on == (name in self.off) or name in self.off_by_owner:
            self.record(name=name, on=on)

    def set_as_owner(self, name: str, on: bool) -> None:
        """The same, but it raises `ConfigError` rather than undo what the app switched off."""
        if name not in self.off:
            if not on:
                self.record(name=name, on=False, by_owner=True)
        elif on:
            if name not in self.off_by_owner:
                raise ConfigError(f"This service has switched {name} off, so it cannot be switched on.")
            self.record(name=name, on=True)


def excluded(config: PermissionsConfig, tool: AnyTool) -> str | None:
    """The key of the setting that leaves a tool out, if one does."""
    if key := _excluding_key(config, tool):
        return f"permissions.{key}"
    for name in config.profile:
        if key := _excluding_key(config.profiles[name], tool):
            return f"permissions.profiles.{name}.{key}"
    return None


def _excluding_key(profile: Profile, tool: AnyTool) -> str | None:
    category = tool.category or "other"
    for patterns in profile.tools_allow:
        if not surely_means(tool, patterns):
            return "tools_allow"
    for patterns in profile.tools_deny:
        if may_mean(tool, patterns):
            return "tools_deny"
    for patterns in profile.categories_allow:
        if not matches(category, patterns):
            return "categories_allow"
    for patterns in profile.categories_deny:
        if matches(category, patterns):
            return "categories_deny"
    for patterns in profile.mcp_allow:
        if tool.server and not matches(tool.server, patterns):
            return "mcp_allow"
    return None
