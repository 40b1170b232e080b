"""What a rewind would do."""

from pathlib import Path

from attrs import frozen

from minimal_agent.session import Position

from .restore import Change, Untouched


@frozen(kw_only=True)
class Plan:
    """Show it, then pass it to `Rewinder.apply`."""

    title: str
    position: Position | None
    """Where the conversation goes. None leaves it."""
    messages: int | None
    """How many it will have."""
    workspace: Path | None
    snapshot: str | None = None
    """What the files go back to. None leaves them."""
    changes: tuple[Change, ...] = ()
    untouched: tuple[Untouched, ...] = ()
    notes: tuple[str, ...] = ()
    """What cannot be undone, as sentences."""
    after_interruption: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.position or self.after_interruption)

    @property
    def conversation(self) -> str:
        """What becomes of it, as a sentence."""
        if self.position is None:
            return "The conversation stays."
        return f"The conversation will have {self.messages} message(s)."
