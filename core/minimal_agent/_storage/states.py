"""What the kernel itself keeps in the journal."""

from collections.abc import Mapping
from typing import Any

from .._values.messages import Message
from .._values.replies import Usage, add_usage
from .state import State

SNAPSHOT_STEPS = 100


class Spend(State):
    """The usage of a scope and all its sub-agents."""

    name = "usage"
    rewinds = False

    def reset(self) -> None:
        self.total: Usage | None = None
        self.since_snapshot = 0

    def apply(self, data: Mapping[str, Any]) -> None:
        if "snapshot" in data:
            self.total, self.since_snapshot = Usage.model_validate(data["snapshot"]), 0
        else:
            self.total = add_usage(self.total, Usage.model_validate(data))
            self.since_snapshot += 1

    def snapshot(self) -> None:
        """Between runs, sum up the steps so far, so that opening the session can skip their records."""
        if self.total and self.since_snapshot >= SNAPSHOT_STEPS:
            self.record(snapshot=self.total.model_dump(exclude_none=True))


class Runs(State):
    """A record opens each run, and another closes it."""

    name = "run"
    rewinds = False

    def reset(self) -> None:
        self.open: str | None = None
        self.last_status: str | None = None
        self.sealed = 0
        """How many lines of the transcript the audit has a hash of."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if data["status"] == "running":
            self.open = data["id"]
        else:
            self.open, self.last_status = None, data["status"]
            self.sealed = data.get("sealed", self.sealed)


class ToolProgress(State):
    """How far the calls of the latest reply got. It decides what is safe to do after a crash."""

    name = "tool"

    def reset(self) -> None:
        self.started: dict[str, bool | str] = {}
        """Whether each started call may be repeated, or only be resumed."""
        self.early: dict[str, list[Message]] = {}
        """Results that landed before an earlier call's, and wait for their place in the transcript."""
        self.media: dict[str, list[Message]] = {}
        """What calls gave besides text, which follows the last result of their batch."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if "media" in data:
            self.media[data["id"]] = [Message.model_validate(each) for each in data["media"]]
        elif "result" in data:
            self.early[data["id"]] = [Message.model_validate(each) for each in data["result"]]
        else:
            self.started[data["id"]] = data["repeatable"]
