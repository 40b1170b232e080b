"""The plugin's records, and the branches that they tell of.

`rewind.snapshot` has an `id`, or the reason why it was `skipped`. One that a run took in a repository
has the commit and the branch in `head`. One that a rewind took says so in
`before`, and in `files` whether the rewind covered them. If it covered only some, `paths` has those.
`rewind.progress` records then mark the start and the end of that rewind. `rewind.original` has the `path`,
`mode` and `blob` of a file that the last snapshot left out, as it was before a file tool changed it.
"""

from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import frozen

from minimal_agent.session import History, Position, State, branch_tips, past_runs
from minimal_agent_plugins._shared.history import BranchIndex
from minimal_agent_plugins._shared.scratch_names import is_scratch

from .config import RewindConfig

SNAPSHOT = "rewind.snapshot"
ORIGINAL = "rewind.original"


class RewindProgress(State):
    """Whether a rewind has begun and not ended."""

    name = "rewind.progress"
    rewinds = False

    def reset(self) -> None:
        self.unfinished = False

    def apply(self, data: Mapping[str, Any]) -> None:
        self.unfinished = data["status"] == "started"


@frozen
class Branch:
    """How things stood just before a rewind. Checking it out undoes that rewind."""

    number: int
    left_by: str
    interrupted: bool
    tip: Position | None
    """None if the rewind did not move the conversation."""
    messages: int | None
    last: str
    record: int
    """The files are those of the first snapshot from this record on."""
    files: bool = True
    """False if the rewind left the files alone."""
    paths: tuple[str, ...] = ()
    """The only files and folders that the rewind covered. Empty for all."""


def snapshot_from(history: History, record: int) -> tuple[int, Mapping[str, Any]] | None:
    """The first one from this record on, with its index: files follow time, whichever branch was live."""
    return next(((index, data) for index, data in history.records(SNAPSHOT) if index >= record), None)


def last_limits(history: History) -> RewindConfig:
    """Those that the session was last run with."""
    used = [data["limits"] for _, data in history.records(SNAPSHOT) if "limits" in data]
    return RewindConfig.model_validate(used[-1] if used else {})


def other_workspace(history: History, record: int, session_id: str) -> str | None:
    """A folder that the session has left since this record, unless it was only renamed or copied."""
    for index, data in history.records("adopted"):
        old = data["was"].get("workspace_root")
        if index < record or not old or old == data["now"].get("workspace_root"):
            continue
        if is_scratch(old):  # it is gone, but it was not renamed
            return str(old)
        if Path(old).exists() and not Path(old, ".minimal_agent", "sessions", session_id).exists():
            return str(old)
    return None


def list_branches(history: History) -> list[Branch]:
    """What each rewind left behind, oldest first."""
    withdrawn = {index for index, data in history.records("rewind") if data["records"] == index}
    return [each for each in numbered_branches(history) if each.record not in withdrawn]


def numbered_branches(history: History) -> list[Branch]:
    """Also messages that were withdrawn, as a retry's partial reply is. No person went back there."""
    starts = [(index, data) for index, data in history.records(SNAPSHOT) if "before" in data]
    progress = {index: data.get("status") for index, data in history.records(RewindProgress.name)}
    runs = (run.before.records for run in past_runs(history))
    ends = sorted([*(index for index, _ in starts), *progress, *runs])
    tips = {tip.records: tip for tip in branch_tips(history)}
    found = {}
    for index, start in starts:
        # A rewind's own records are its snapshot, its start, the conversation's move if any, and its end.
        later = bisect_right(ends, index + 1)
        end = ends[later] if later < len(ends) else history.position.records
        moved = next((at for at in range(index + 1, end) if at in tips), None)
        left = None if moved is None else tips.pop(moved)
        found[index] = start["before"], start.get("files", True), progress.get(end) != "done", left
    found |= {index: ("a rewind of the conversation", False, False, left) for index, left in tips.items()}
    paths = {index: tuple(start.get("paths", ())) for index, start in starts}
    branches, tree = [], BranchIndex(history)
    for number, (index, (left_by, files, interrupted, tip)) in enumerate(sorted(found.items()), 1):
        count = tree.size(tip) if tip else None
        last = next((each.text for each in tree.latest_first(tip)), "") if tip else ""
        branches.append(
            Branch(number, left_by, interrupted, tip, count, last, index, files, paths.get(index, ()))
        )
    return branches
