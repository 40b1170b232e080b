"""The `[permissions]` table."""

import os
import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from minimal_agent.config import ADD, NEEDS_TRUST, PER_LAYER, Narrow, RelativePath

Mode = Literal["read-only", "plan", "ask", "auto"]
STRICTEST_FIRST: tuple[Mode, ...] = ("read-only", "plan", "ask", "auto")


def stricter(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=STRICTEST_FIRST.index)


def anchored(pattern: str, root: str) -> str:
    """A path pattern as an absolute one, which starts at `root` unless it is absolute already."""
    from wcmatch import glob

    return _below(pattern, glob.escape(root))


def _from_folder(pattern: str, folder: str) -> str:
    """The same, as a user could write it. A backslash cannot escape there, since it is read as a slash."""
    return _below(pattern, re.sub(r"[*\[{}\\]", "?", folder))


def _below(pattern: str, root_pattern: str) -> str:
    pattern = os.path.expanduser(pattern.strip().replace("\\", "/")).rstrip("/")  # noqa: PTH111
    if not pattern.startswith("/"):
        anywhere = "" if "/" in pattern or pattern == "." else "**/"
        pattern = f"{root_pattern.rstrip('/')}/{anywhere}{pattern}"
    return os.path.normpath(pattern)


class Rule(BaseModel):
    """Each part is a pattern, and all that are given must match."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    tool: str | None = None
    path: Annotated[str | None, RelativePath(_from_folder)] = None
    access: Literal["read", "write"] | None = None
    host: str | None = None
    server: str | None = None
    plugin: str | None = None
    """With a tool, which is then known by any of its names."""
    command: str | None = None
    """No pattern, but the words that a command starts with."""

    @model_validator(mode="after")
    def _means_something(self) -> Self:
        if not (self.tool or self.path or self.host or self.server or self.command or self.plugin):
            raise ValueError("give a tool, path, host, server or command")
        if self.plugin and not self.tool:
            raise ValueError('a rule with a plugin needs a tool too, which may be "*"')
        if self.command is not None:
            if self.path or self.host:
                raise ValueError("a rule with a command has no path or host")
            if re.search(r"[*?;&|<>$`()\n]|^\s*\w+=", self.command) or not shlex.split(self.command):
                raise ValueError('command is the plain words that one command starts with, as in "git diff"')
        if (self.path and self.host) or (self.access and not self.path):
            raise ValueError("a rule has a path, with its access, or a host")
        return self

    @property
    def is_for_whole_tool(self) -> bool:
        return not (self.path or self.host or self.command)

    def __str__(self) -> str:
        return ", ".join(f"{key} = {value!r}" for key, value in self if value)


def _rules(entries: Any) -> Any:
    if not isinstance(entries, list):
        return entries
    return [_named(each) if isinstance(each, str) else each for each in entries]


def _named(text: str) -> dict[str, str]:
    tool = text.removesuffix(":network")
    return {"tool": tool} if tool == text else {"tool": tool, "host": "*"}


Rules = Annotated[list[Rule], BeforeValidator(_rules)]
Lists = Annotated[list[list[str]], PER_LAYER]


class Profile(BaseModel):
    """A list for each layer that gives one: allows intersect, and denies unite."""

    model_config = ConfigDict(defer_build=True)

    tools_allow: Lists = Field(default_factory=list)
    tools_deny: Lists = Field(default_factory=list)
    categories_allow: Lists = Field(default_factory=list)
    categories_deny: Lists = Field(default_factory=list)
    mcp_allow: Lists = Field(default_factory=list)


class PermissionsConfig(Profile):
    """The `[permissions]` table."""

    mode: Annotated[Mode, Narrow(stricter, agents_may_widen=True)] = "ask"
    allow: Annotated[Rules, ADD, NEEDS_TRUST] = Field(default_factory=list)
    ask: Annotated[Rules, ADD] = Field(default_factory=list)
    deny: Annotated[Rules, ADD] = Field(default_factory=list)
    profiles: dict[str, Profile] = Field(default_factory=dict)
    profile: Annotated[list[str], PER_LAYER] = Field(default_factory=list)

    @field_validator("profile")
    @classmethod
    def _profiles_exist(cls, names: list[str], info: ValidationInfo) -> list[str]:
        # `profiles` is missing if it has an error of its own.
        if unknown := set(names).difference(info.data.get("profiles", names)):
            raise ValueError(f"there is no [permissions.profiles.{min(unknown)}]")
        return names
