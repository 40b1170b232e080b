"""What the kernel itself keeps in the journal."""

from collections.abc import Mapping
from typing import Any

from ..llm.messages import Message
from ..llm.replies import Usage, add_usage
from .state import State


class Spend(State):
    """The usage of a scope and all its sub-agents."""

    name = "usage"
    rewinds = False

    def reset(self) -> None:
        self.total: Usage | None = None

    def apply(self, data: Mapping[str, Any]) -> None:
        self.total = add_usage(self.total, Usage.model_validate(data))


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
        self.started: dict[str, bool] = {}
        """Whether each started call may be repeated."""
        self.early: dict[str, list[Message]] = {}
        """Results that landed before an earlier call's, and wait for their place in the transcript."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if "result" in data:
            self.early[data["id"]] = [Message.model_validate(each) for each in data["result"]]
        else:
            self.started[data["id"]] = data["repeatable"]
