"""What came of each tool call, by the journal. A result's text cannot say, since a tool writes it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import define, frozen
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..._storage.log import Log, Record
from ..._storage.state import State
from ..._storage.states import Runs, ToolProgress
from ..._values.messages import Message, Role
from .inner_calls import CallOutcome, InnerCall, by_parent, report
from .origin import as_declared, identity

if TYPE_CHECKING:
    from .base import AnyTool

_CLOSED = ("tool error: not run:", "tool error: outcome unknown:")


@frozen(kw_only=True)
class ToolCallResult:
    """A tool call, and what came of it."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    """With the changes of whoever approved it."""
    text: str | None
    """Its result as the model reads it, once it has one."""
    outcome: CallOutcome
    """"refused" is by validation, a guard or a person. An "unknown" call may have had its effect."""
    parent_id: str | None = None
    """The id of the call that made this one, as a script does. Its `text` is then cut at 1,000 characters."""


@define
class _Doubt:
    line: int
    """Of the transcript, when the outcome became unknown."""
    digest: str | None
    is_settled: bool = False


def digest_of(args: BaseModel) -> str:
    """The same for the same arguments, however they were written."""
    from hashlib import sha256

    plain = to_jsonable_python(args, bytes_mode="base64", fallback=str)
    return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


class Outcomes(State):
    """What `ToolProgress` does not say of a call. One that simply ran has no record here."""

    name = "outcome"

    def reset(self) -> None:
        self.noted: dict[str, CallOutcome] = {}
        self.meant: dict[str, str] = {}
        """By call: the identity of the tool that the model called, where its name does not say."""
        self.changed: dict[str, Any] = {}
        """By call: the arguments that it started with, if a reviewer changed them."""
        self.warned: set[str] = set()
        """The calls whose question says that an earlier outcome is unknown."""
        self._parents: set[str] = set()
        self._once: dict[str, tuple[str, str | None]] = {}
        """The tool and the digest of each call that must not happen twice, by the call's id."""
        self._doubts: dict[str, list[_Doubt]] = {}
        """By tool: such calls whose outcome is unknown."""

    def apply(self, data: Mapping[str, Any]) -> None:
        id = data["id"]
        if "meant" in data:
            self.meant[id] = data["meant"]
        if "arguments" in data:
            self.changed[id] = data["arguments"]
        if "once" in data:
            self._once[id] = data["once"], data.get("digest")
        if "parent" in data.get("inner", ()):
            self._parents.add(data["inner"]["parent"])
        if "warned" in data:
            self.warned.add(id)
        for tool in data.get("settles", ()):
            for doubt in self._doubts.get(tool, ()):
                doubt.is_settled = True
        if "outcome" in data:
            self.noted[id] = data["outcome"]
            if data["outcome"] == "unknown" and id in self._once:
                tool, digest = self._once[id]
                self._doubts.setdefault(tool, []).append(_Doubt(data["line"], digest))

    def note(self, call_id: str, outcome: CallOutcome) -> None:
        if outcome != "ran" or call_id in self.noted:
            self.record(id=call_id, outcome=outcome, line=len(self._log.lines))

    def is_in_doubt(self, tool: "AnyTool", call_id: str | None, args: BaseModel) -> bool:
        """From an unknown outcome until a run completes, so that a crash and a new message do not end it.

        An approval settles it for other arguments. A question that was asked keeps its words, and its answer.
        """
        if not self._doubts:
            return False
        runs = self._log.live_of(Runs.name)
        completed = max((each.at for _, each in runs if each.data.get("status") == "completed"), default=-1)
        return any(
            not doubt.is_settled or call_id in self.warned or doubt.digest in (None, digest_of(args))
            for name in (identity(tool), as_declared(tool).name)
            for doubt in self._doubts.get(name, ())
            if doubt.line >= completed
        )

    def close_inner(self, call_id: str) -> str:
        """For a call that did not return: put in doubt those of its own that were cut short, and list all."""
        if call_id not in self._parents:
            return ""
        log = self._log
        reply = next(each for each in reversed(log.live) if each.role is Role.ASSISTANT)
        inner = by_parent((each for _, each in log.live_of(self.name)), log.index_of[id(reply)])
        calls = list(_below(call_id, inner))
        for call in calls:
            if call.outcome == "unknown" and call.text is None:
                self.note(call.id, "unknown")
        return f"\n{report(calls)}" if calls else ""


def _below(call_id: str, inner: dict[str, list[InnerCall]]) -> Iterator[InnerCall]:
    """Takes them out of `inner`, each before those that it made."""
    for call in inner.pop(call_id, ()):
        yield call
        yield from _below(call.id, inner)


def calls_between(log: Log, first_line: int, end: int | None = None) -> Callable[[], list[ToolCallResult]]:
    """What reads the calls that were made or settled in these lines of the transcript, as they now stand."""
    live, line_of = log.live, log.index_of
    start = len(live)
    while start and line_of[id(live[start - 1])] >= first_line:
        start -= 1
    if start == len(live) or live[start].role is Role.TOOL:  # the run began within a reply's calls
        while start and live[start - 1].role is Role.TOOL:
            start -= 1
        if start and live[start - 1].tool_calls:
            start -= 1
    messages = live[start:]
    # A later message may be what settles a call, so results count past the end.
    own = messages if end is None else [each for each in messages if line_of[id(each)] < end]
    since = line_of[id(own[0])] if own else 0
    return partial(_read, own, messages, log.records, len(log.records), since)


def _read(
    own: Sequence[Message],
    messages: Sequence[Message],
    records: Sequence[Record | None],
    count: int,
    since: int,
) -> list[ToolCallResult]:
    texts = {each.tool_call_id: each.text for each in messages if each.role is Role.TOOL}
    facts: dict[str, dict[str, Any]] = {}
    for record in records[:count]:
        if record and record.type in (ToolProgress.name, Outcomes.name):
            facts.setdefault(record.data["id"], {}).update(record.data)
    inner = by_parent((each for each in records[:count] if each and each.type == Outcomes.name), since)
    found = []
    for call in (call for message in own for call in message.tool_calls or ()):
        known, text = facts.get(call.id, {}), texts.get(call.id)
        if known.get("is_answer"):
            continue
        if text is None and known.get("result"):  # it waits for its place behind an earlier call's
            text = Message.model_validate(known["result"][0]).text
        outcome: CallOutcome = "ran"
        below = list(_below(call.id, inner))
        if text is None:
            waits = "repeatable" not in known or any(each.outcome == "waiting" for each in below)
            outcome = "waiting" if waits else "unknown"
        elif text.startswith(_CLOSED):  # a crash can keep the result and lose its record
            outcome = "unknown"
        found.append(
            ToolCallResult(
                id=call.id,
                name=call.name,
                arguments=known.get("arguments", call.arguments),
                text=text,
                outcome=known.get("outcome", outcome),
            )
        )
        found += [
            ToolCallResult(
                id=each.id,
                name=each.name,
                arguments=each.arguments,
                text=each.text,
                outcome="not_run" if each.outcome == "waiting" and text is not None else each.outcome,
                parent_id=each.parent,
            )
            for each in below
        ]
    return found
