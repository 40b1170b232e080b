"""Two runs of one task, side by side."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher, unified_diff
from itertools import zip_longest
from typing import Any

from attrs import asdict, define, frozen

from minimal_agent.cli import one_line
from minimal_agent_plugins.rewind.api import CopiedFiles, FileChange

from ..evals.sameness import without_timings

MAX_LISTED = 20
_EDITORS = ("write_file", "edit_file", "edit_notebook")
_BAD_ENDING = re.compile(r"^\[(exit status (?!0\])-?\d+|killed by the timeout.*)\]$", re.MULTILINE)


@define
class Call:
    """A tool call. Its workspace's path is written as "."."""

    name: str
    arguments: dict[str, Any]
    error: str | None = None
    """The start of its result, if it failed or was refused."""
    result: str | None = None
    """The text that the model got, or None if it got none."""

    @property
    def edits(self) -> bool:
        """Whether it is a file tool's call that changed a file."""
        return self.name in _EDITORS and not self.error

    @property
    def ending(self) -> str | None:
        """How a command failed, if it did."""
        found = _BAD_ENDING.findall(self.result or "") if self.name == "run_shell" else []
        return found[-1] if found else None

    def same_result(self, other: "Call") -> bool:
        """Apart from timings."""
        mine, theirs = (without_timings(each.result or "", each.name) for each in (self, other))
        return mine == theirs

    @property
    def key(self) -> str:
        return json.dumps([self.name, self.arguments, bool(self.error)], sort_keys=True)


@frozen(kw_only=True)
class RunRecord:
    """What one of the two runs did."""

    session_id: str
    model: str | None
    status: str
    reason: str | None
    calls: list[Call]
    answer: str
    tokens: int | None
    cost_usd: float | None
    """With its sub-agents. None if it is not known."""


@frozen
class FileOutcome:
    """What each run did to a file: "added", "changed", "deleted", or None for nothing."""

    path: str
    original: str | None
    rerun: str | None
    same: bool


def compare_files(old: Mapping[str, FileChange], new: Mapping[str, FileChange]) -> list[FileOutcome]:
    outcomes = []
    for path in sorted(old.keys() | new.keys()):
        was, now = old.get(path), new.get(path)
        outcomes.append(
            FileOutcome(path, was.action if was else None, now.action if now else None, was == now)
        )
    return outcomes


def describe_files(files: CopiedFiles) -> list[str]:
    lacking = [f"{one_line(path)} ({why})" for path, why in files.left_out.items()]
    more = f", and {len(lacking) - MAX_LISTED:,} more" if len(lacking) > MAX_LISTED else ""
    return [files.note, *([f"Not copied: {', '.join(lacking[:MAX_LISTED])}{more}."] if lacking else [])]


@frozen(kw_only=True)
class Rerun:
    """Where a rerun parts from the original. As a string, it is the report that the command prints."""

    run: int
    original: RunRecord
    rerun: RunRecord
    files: list[FileOutcome]
    """Those that either run changed."""
    started_with: CopiedFiles
    workspace: str
    """The scratch copy, which also holds the new session. It is the caller's to delete."""
    notes: list[str]

    @property
    def parts_at(self) -> int | None:
        """The first tool call that differs, counted from 1."""
        keys = zip_longest(*([call.key for call in side.calls] for side in (self.original, self.rerun)))
        return next((number for number, (old, new) in enumerate(keys, 1) if old != new), None)

    @property
    def other_results(self) -> list[int]:
        """The original's calls, counted from 1, that the rerun also made and got another result from."""
        pairs = [pair for pair in _paired(self.original.calls, self.rerun.calls) if pair[0]]
        return [
            number
            for number, (was, now) in enumerate(pairs, 1)
            if was and now and was.key == now.key and not was.same_result(now)
        ]

    @property
    def differences(self) -> list[str]:
        """Which of "status", "calls", "results", "answer" and "files" differ."""
        found = {
            "status": self.original.status != self.rerun.status,
            "calls": self.parts_at is not None,
            "results": bool(self.other_results),
            "answer": self.original.answer.strip() != self.rerun.answer.strip(),
            "files": not all(each.same for each in self.files),
        }
        return [name for name, differs in found.items() if differs]

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = {"differences": self.differences, "parts_at": self.parts_at}
        return {**found, "other_results": self.other_results, **asdict(self)}

    def __str__(self) -> str:
        old, new, differences = self.original, self.rerun, self.differences
        verdict = f"they differ in {', '.join(differences)}" if differences else "no difference"
        lines = [f"Run {self.run}, and its rerun: {verdict}.", f"- {_summary(old)}", f"+ {_summary(new)}"]
        if old.calls or new.calls:
            title = f"they part at call {self.parts_at}" if self.parts_at else "the same"
            if others := self.other_results:
                title += f", with another result at call {', '.join(map(str, others))}"
            lines += ["", f"Tool calls: {title}", *_call_lines(old.calls, new.calls)]
        if "answer" in differences:
            diff = unified_diff(old.answer.splitlines(), new.answer.splitlines(), lineterm="")
            lines += ["", "Answer:", *(f"{each[0]} {each[1:]}" for each in list(diff)[2:] if each[0] != "@")]
        else:
            lines += ["", f"Answer: the same: {one_line(old.answer)}"]
        if self.files:
            lines += ["", "Files:", *map(_file_line, self.files[: MAX_LISTED * 5])]
        if len(self.files) > MAX_LISTED * 5:
            lines.append(f"  and {len(self.files) - MAX_LISTED * 5:,} more")
        lines += ["", *describe_files(self.started_with), *self.notes]
        return "\n".join([*lines, f"The copy, with session {new.session_id}, is in {self.workspace}"])


def _summary(run: RunRecord) -> str:
    tokens = "tokens unknown" if run.tokens is None else f"{run.tokens:,} tokens"
    cost = "cost unknown" if run.cost_usd is None else f"${run.cost_usd:,.4f}"
    why = f" ({one_line(run.reason, 300)})" if run.reason else ""
    return f"{run.model}: {run.status}{why}, {len(run.calls)} tool call(s), {tokens}, {cost}"


def _paired(old: list[Call], new: list[Call]) -> Iterator[tuple[Call | None, Call | None]]:
    matcher = SequenceMatcher(None, [each.key for each in old], [each.key for each in new], autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(old[old_start:old_end], new[new_start:new_end])


def _call_lines(old: list[Call], new: list[Call]) -> Iterator[str]:
    for was, now in _paired(old, new):
        if was and now and was.key == now.key:
            if was.same_result(now):
                yield _call_line(" ", was)
            else:
                yield f"! {one_line(was.name)} {_shown(was.arguments)}"
                yield from _result_lines(was, now)
            continue
        yield from (_call_line(sign, call) for sign, call in (("-", was), ("+", now)) if call)
        if was and now and was.name == now.name:
            names = was.arguments | now.arguments
            if other := [each for each in names if was.arguments.get(each) != now.arguments.get(each)]:
                yield f"    arguments that differ: {one_line(', '.join(other))}"


def _call_line(sign: str, call: Call) -> str:
    failure = call.error or call.ending
    failed = f" [{one_line(failure, 200)}]" if failure else ""
    return f"{sign} {one_line(call.name)} {_shown(call.arguments)}{failed}"


def _result_lines(was: Call, now: Call) -> Iterator[str]:
    if was.ending != now.ending:
        yield f"    {was.ending or 'passed'} in the original, {now.ending or 'passed'} in the rerun"
    diff = unified_diff((was.result or "").splitlines(), (now.result or "").splitlines(), n=0, lineterm="")
    lines = [each for each in list(diff)[2:] if each[0] != "@"]
    yield from (f"    {each[0]} {one_line(each[1:], 200)}" for each in lines[:MAX_LISTED])
    if len(lines) > MAX_LISTED:
        yield f"    and {len(lines) - MAX_LISTED:,} more lines"


def _shown(arguments: dict[str, Any]) -> str:
    return one_line(json.dumps(arguments, ensure_ascii=False), 160)


def _file_line(file: FileOutcome) -> str:
    path = one_line(file.path, 200)
    if file.original == file.rerun:
        return f"  {path}: {file.original} by both, {'alike' if file.same else 'with other content'}"
    return f"  {path}: {file.original or 'left'} by the original, {file.rerun or 'left'} by the rerun"
