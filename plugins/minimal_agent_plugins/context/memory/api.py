"""Where memories are kept."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path
from typing import ClassVar

from minimal_agent import ConfigError
from minimal_agent.tools import ToolError

from .format import split


class Memories(ABC):
    """Texts by name. `agent` is None for those that all agents share. The calls block.

    Each `owner` has a set of their own, and None is the shared space's.
    """

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    def texts(self, workspace: Path, agent: str | None, owner: str | None = None) -> dict[str, str]:
        """One that cannot be read is left out, with a warning that names it."""

    @abstractmethod
    def change(
        self,
        workspace: Path,
        agent: str | None,
        name: str,
        edit: Callable[[str | None], str | None],
        owner: str | None = None,
    ) -> None:
        """Replace a text by what `edit` makes of it, with no other writer in between. None is no text."""

    def forget(self, owner: str, workspaces: Collection[Path]) -> int:
        """Delete an owner's, and those put aside, in these workspaces at least. Returns how many."""
        raise ConfigError(f"{type(self).__name__} cannot delete memories. Give it a `forget` method.")


def check_name(name: str) -> str:
    """For a new memory. "memory" is the index's, where they are files."""
    if not re.fullmatch(r"\w[\w .,()'+-]{0,63}", name) or name == "memory":
        raise ToolError(f"{name!r} cannot name a memory. Use up to 64 letters, digits, spaces and hyphens.")
    return name


def loses_text(old: str, new: str | None) -> bool:
    """If so, `old` is put aside, where a person can get it back."""
    return new is None or split(old)[1].strip() not in new
