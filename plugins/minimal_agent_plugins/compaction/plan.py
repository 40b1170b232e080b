"""What is left out of the requests.

A place is the position, in the live branch, of a reply. It stands for that reply, its tool results
and the user's messages that follow them. What comes before the first reply is at `START`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from minimal_agent import Message, Role
from minimal_agent.session import State

START = -1


class Plan(BaseModel, frozen=True, defer_build=True):
    cut: int = START
    """Everything up to the last tool result of this place is replaced by the summary."""
    summary: str = ""
    pins: tuple[tuple[int, int | None], ...] = ()
    """Places whose user messages outlast the cut, each with the size that they are clipped to."""
    skills: int = 0
    """The size allowed to loaded skills from before the cut."""
    elided: int = START
    clipped: tuple[int, int] | None = None
    """A place whose tool results are too big even though they are new, and the size of each."""
    refused: tuple[tuple[int, int, int], ...] = ()
    """A place, how many of its user messages did not fit, and in what window."""
    tasks: tuple[int, ...] = ()
    """Where the last two tasks were given."""
    forced: bool = False
    instructions: str = ""
    """What the user last asked of the summary. Later summaries follow it too, or they would undo it."""
    failed: bool = False
    """The summariser failed, so it is not asked again until there is no other way."""


class Planned(State):
    name = "compaction.plan"

    def reset(self) -> None:
        self.plan = Plan()

    def apply(self, data: Mapping[str, Any]) -> None:
        self.plan = Plan(**{**dict(self.plan), **data})


def latest_input(live: Sequence[Message]) -> tuple[int, int]:
    """The place of the user's latest messages, and how many there are."""
    count = 0
    for position in reversed(range(len(live))):
        count += live[position].role is Role.USER
        if count and live[position].role is Role.ASSISTANT:
            return position, count
    return START, count
