"""Finding a session's runs and branches in its history."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from attrs import frozen

from minimal_agent import ConfigError, Message, Role
from minimal_agent.session import History, Position


@frozen
class PastRun:
    """A run that the session has had."""

    number: int
    """Counted from 1, over all branches."""
    run_id: str
    before: Position
    """Just before it, and before the messages that started it."""
    live: bool
    prompt: str


def past_runs(history: History) -> list[PastRun]:
    """A session's runs on all branches, oldest first."""
    live = {index for index, _ in history.records("run", history.position)}
    runs: list[PastRun] = []
    floor = 0
    for index, record in enumerate(history.journal):
        if record is None or record.type not in ("run", "rewind"):
            continue
        if record.data.get("status") == "running":
            start = start_of_input(history.lines, record.at, floor)
            last = history.lines[record.at - 1] if start < record.at else None
            prompt, before = last.text if last else "", Position(start, index)
            runs.append(PastRun(len(runs) + 1, record.data["id"], before, index in live, prompt))
        floor = record.at
    return runs


def before_run(history: History, number: int) -> Position:
    """The point to rewind to, to undo that run and all after it."""
    runs = past_runs(history)
    if not 1 <= number <= len(runs):
        raise ConfigError(f"There is no run {number}: this session has {len(runs)}, counted from 1.")
    return runs[number - 1].before


def branch_tips(history: History) -> list[Position]:
    """Where each rewind left from, oldest first. Rewinding to one checks that branch out."""
    records = enumerate(history.journal)
    return [Position(each.at, index) for index, each in records if each and each.type == "rewind"]


class BranchIndex:
    """The size and the last messages of any branch, without a walk through the session for each."""

    def __init__(self, history: History) -> None:
        self._rewinds: list[int] = []
        self._moves: list[tuple[int, Position, int]] = []
        """For each rewind: the line that follows it, where it went back to, and that branch's size."""
        journal = list(history.journal)  # first, since a run may be adding to both
        self._lines = list(history.lines)
        self._whole_before = list(accumulate((each is not None for each in self._lines), initial=0))
        for index, each in enumerate(journal):
            if each and each.type == "rewind":
                to = Position(min(each.data["messages"], each.at), min(each.data["records"], index))
                self._moves.append((each.at, to, self.size(to)))
                self._rewinds.append(index)

    def size(self, tip: Position) -> int:
        """How many messages the branch that ends at `tip` has."""
        start, _, earlier = self._last_move(tip)
        return earlier + max(0, self._whole_before[tip.messages] - self._whole_before[start])

    def latest_first(self, tip: Position) -> Iterator[Message]:
        """Its messages, from the end."""
        while tip != (0, 0):
            start, to, _ = self._last_move(tip)
            yield from filter(None, (self._lines[line] for line in reversed(range(start, tip.messages))))
            tip = to

    def _last_move(self, tip: Position) -> tuple[int, Position, int]:
        count = bisect_left(self._rewinds, tip.records)
        return self._moves[count - 1] if count else (0, Position(0, 0), 0)


def start_of_input(lines: Sequence[Message | None], end: int, floor: int = 0) -> int:
    """The first line of the user's messages that come just before line `end`, and not before `floor`."""
    start = end
    while floor < start <= len(lines):
        message = lines[start - 1]
        if message is None or message.role is not Role.USER:
            break
        start -= 1
    return start
