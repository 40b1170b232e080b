"""What came of each tool call, by the journal. A result's text cannot say, since a tool writes it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from attrs import frozen

from ..._storage.log import Log, Record
from ..._storage.state import State
from ..._storage.states import Runs, ToolProgress
from ..._values.messages import Message, Role

CallOutcome = Literal["ran", "failed", "refused", "not_run", "unknown", "waiting"]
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


class Outcomes(State):
    """What `ToolProgress` does not say of a call. One that simply ran has no record here."""

    name = "outcome"

    def reset(self) -> None:
        self.noted: set[str] = set()
        self.meant: dict[str, str] = {}
        """By call: the identity of the tool that the model called, where its name does not say."""
        self._once: dict[str, str] = {}
        """The tools of the calls that must not happen twice, by the call's id."""
        self._doubts: dict[str, int] = {}
        """By tool: the transcript's line at which such a call's outcome was last unknown."""

    def apply(self, data: Mapping[str, Any]) -> None:
        id = data["id"]
        if "meant" in data:
            self.meant[id] = data["meant"]
        if "once" in data:
            self._once[id] = data["once"]
        if "outcome" in data:
            self.noted.add(id)
            if data["outcome"] == "unknown" and id in self._once:
                self._doubts[self._once[id]] = data["line"]

    def note(self, call_id: str, outcome: CallOutcome) -> None:
        if outcome != "ran" or call_id in self.noted:
            self.record(id=call_id, outcome=outcome, line=len(self._log.lines))

    def is_in_doubt(self, tool: str) -> bool:
        """From an unknown outcome until a run completes, so that a crash and a new message do not end it."""
        return tool in self._doubts and not any(
            record.at > self._doubts[tool] and record.data.get("status") == "completed"
            for _, record in self._log.live_of(Runs.name)
        )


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
    return partial(_read, own, messages, log.records, len(log.records))


def _read(
    own: Sequence[Message], messages: Sequence[Message], records: Sequence[Record | None], count: int
) -> list[ToolCallResult]:
    texts = {each.tool_call_id: each.text for each in messages if each.role is Role.TOOL}
    facts: dict[str, dict[str, Any]] = {}
    for record in records[:count]:
        if record and record.type in (ToolProgress.name, Outcomes.name):
            facts.setdefault(record.data["id"], {}).update(record.data)
    found = []
    for call in (call for message in own for call in message.tool_calls or ()):
        known, text = facts.get(call.id, {}), texts.get(call.id)
        if known.get("is_answer"):
            continue
        if text is None and known.get("result"):  # it waits for its place behind an earlier call's
            text = Message.model_validate(known["result"][0]).text
        outcome: CallOutcome = "ran"
        if text is None:
            outcome = "unknown" if "repeatable" in known else "waiting"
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
    return found
