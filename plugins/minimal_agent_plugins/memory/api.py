"""Where memories are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar


class Memories(ABC):
    """Texts by name. `agent` is None for those that all agents share. The calls block."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    def texts(self, workspace: Path, agent: str | None) -> dict[str, str]:
        """One that cannot be read is left out, with a warning that names it."""

    @abstractmethod
    def change(
        self, workspace: Path, agent: str | None, name: str, edit: Callable[[str | None], str | None]
    ) -> None:
        """Replace a text by what `edit` makes of it, with no other writer in between. None is no text."""
