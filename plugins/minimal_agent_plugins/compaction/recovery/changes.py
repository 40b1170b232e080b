"""What is sent differently from how it is stored. It is journaled, for restarts and replays."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from minimal_agent.session import State

from .items import Slot

Action = Literal["shrink", "damaged", "rejected", "crowded", "clip", "clean", "reasoning"]
"""For an attachment: send a smaller copy, or leave it out for one of three causes. For a text: leave it
out as rejected, keep its two ends, or make it one that any server takes. For reasoning: leave it out.
"""


class Change(NamedTuple):
    line: int
    slot: Slot
    action: Action
    url: str | None = None
    """Of the smaller copy."""


class Changes(State):
    name = "recovery.changes"

    def reset(self) -> None:
        self.model: str | None = None
        """The model that rejected a request. Another may take what it did not."""
        self.kept: list[Change] = []
        self.trial: list[Change] = []
        """Those that hold only until the provider has answered the request with them."""
        self.stuck = False
        """Whether the last run ended with a rejection."""
        self.by_place: dict[tuple[int, Slot], Change] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if data["model"] != self.model:
            self.reset()
            self.model = data["model"]
        if data["op"] == "accepted":
            self.kept += self.trial
        if data["op"] != "try":
            self.stuck = data["op"] == "rejected"
        self.trial = [Change(*each) for each in data.get("changes", ())]
        self.by_place = {(each.line, each.slot): each for each in (*self.kept, *self.trial)}
