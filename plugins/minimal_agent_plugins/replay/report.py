"""What a replay found."""

from attrs import Factory, define, frozen

from minimal_agent import MinimalAgentError


class ReplayError(MinimalAgentError):
    """The record cannot be replayed."""


@frozen
class Difference:
    """A request that today's code makes differently."""

    call_id: str
    run: int
    """Counted from 1."""
    what: str
    diff: list[str]


@define
class Replay:
    """What a replay found. As a string, it is the report that the command prints."""

    matched: int = 0
    """How many requests came out the same."""
    difference: Difference | None = None
    """The first. Later replies answered requests that would no longer be made."""
    notes: list[str] = Factory(list)
    """What was not compared."""

    @property
    def ok(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        lines = [f"Replayed {self.matched} request(s) with no difference."]
        if found := self.difference:
            where = f"Run {found.run}, call {found.call_id}"
            lines = [f"{where}: {found.what} ({self.matched} matched before it).", *found.diff]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
