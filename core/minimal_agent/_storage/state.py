"""A plugin's own state, kept in the session's journal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from .log import Log


class State(ABC):
    """State folded from journal records, so that it survives a restart and follows a rewind.

    Change it only by `record()`. Name the class in a constructor or a keyword-only parameter to
    receive the session's instance.
    """

    lifetime: ClassVar[str] = "session"
    name: ClassVar[str]
    """The type of its records. Start it with the plugin's name: "files.read"."""
    rewinds: ClassVar[bool] = True
    """False for what stays true whichever branch is live, such as money spent."""
    _log: "Log"

    @abstractmethod
    def reset(self) -> None:
        """Become the state of a session with no records."""

    @abstractmethod
    def apply(self, data: Mapping[str, Any]) -> None:
        """Fold one record in. No I/O: this runs again whenever the session is opened."""

    def moved(self) -> None:  # noqa: B027
        """Folded in where the session took another workspace. Forget here what a person had agreed to.

        The session may have come with a cloned repository, whose author can write any record.
        """

    def record(self, **data: Any) -> None:
        """Journal JSON values and fold them in."""
        self._log.record(self.name, data)
