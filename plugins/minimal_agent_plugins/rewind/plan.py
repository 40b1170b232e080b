"""What a rewind would do."""

import hashlib
from pathlib import Path

from attrs import field, frozen

from minimal_agent.session import Position

from .changes import Change, Untouched
from .git import RewindError


@frozen(kw_only=True)
class RewindPlan:
    """Show it, then pass it to `Rewinder.apply`."""

    title: str
    position: Position | None
    """Where the conversation goes. None leaves it."""
    messages: int | None
    """How many it will have."""
    workspace: Path | None
    snapshot: str | None = None
    """What the files go back to. None leaves them."""
    record: int = 0
    """Where that snapshot is in the journal."""
    changes: tuple[Change, ...] = ()
    untouched: tuple[Untouched, ...] = ()
    notes: tuple[str, ...] = ()
    """What cannot be undone, as sentences."""
    after_interruption: bool = False
    files: bool = True
    """Whether it covers the files, even if none differs. Its undo covers the same."""
    paths: tuple[str, ...] = ()
    """The only files and folders that it covers. Empty for all."""
    stage: tuple[int, int] = (0, 0)
    """How many runs and branches the session had."""
    id: str = field()
    """The same in any process, for as long as the rewind would do the same."""

    @id.default
    def _id(self) -> str:
        effect = self.title, self.position, self.snapshot, self.changes, self.files, self.stage
        return hashlib.sha256(ascii(effect).encode()).hexdigest()[:16]

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.position or self.after_interruption)

    @property
    def conversation(self) -> str:
        """What becomes of it, as a sentence."""
        if self.position is None:
            return "The conversation stays."
        return f"The conversation will have {self.messages} message(s)."

    def rows(self) -> list[tuple[str, str, str]]:
        """What to list for a person: a verb, a path, and a remark that may be empty."""
        rows = [
            (each.action, each.path + "/" * each.folder, f"back from {each.source}" if each.source else "")
            for each in self.changes
        ]
        left = [("missing" if each.missing else "leave", each.path, each.reason) for each in self.untouched]
        return [*rows, *left]


class PlanChangedError(RewindError):
    """The rewind would no longer do what was shown, so nothing was done."""

    def __init__(self) -> None:
        super().__init__(
            "Nothing was changed: the session has moved on, or other files differ than were listed. "
            "Look at the new plan."
        )
