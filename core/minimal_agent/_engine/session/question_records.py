"""The journal's record of what a person was asked, and of what they said."""

from collections.abc import Mapping
from typing import Any

from ..._storage.state import State


class Asked(State):
    """The questions that the latest turn has put, and has not yet gone past."""

    name = "question"
    rewinds = False

    def reset(self) -> None:
        self.turn_id: str | None = None
        self.questions: dict[str, Mapping[str, Any]] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if "close" in data:
            self.questions.pop(data["close"], None)
            return
        if data["turn"] != self.turn_id:
            self.turn_id, self.questions = data["turn"], {}
        self.questions[data["open"]["id"]] = data["open"]

    def moved(self) -> None:
        self.reset()


class Answered(State):
    """What people said to the questions, by each question's id."""

    name = "answer"

    def reset(self) -> None:
        self.given: dict[str, Mapping[str, Any]] = {}
        self.checks: dict[str, list[str]] = {}
        """What was wrong each time that a question's call was given other arguments. "" is nothing."""

    def objections(self, call: list[str | None]) -> int:
        """How many answers refused or changed this call."""
        answers = [each for each in self.given.values() if each.get("call") == call]
        return sum(each["text"] in ("no", None) or "arguments" in each for each in answers)

    def is_approved(self, call: list[str | None]) -> bool:
        """Whether the last answer about this call agreed to it."""
        texts = [each["text"] for each in self.given.values() if each.get("call") == call]
        return bool(texts) and texts[-1] not in ("no", None)

    def apply(self, data: Mapping[str, Any]) -> None:
        if "problem" in data:
            self.checks.setdefault(data["id"], []).append(data["problem"])
            if data["problem"]:
                self.given.pop(data["id"], None)
        elif "text" in data:
            self.given[data["id"]] = data

    def moved(self) -> None:
        self.reset()
