"""A question to a person, and their answer."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from attrs import evolve, field, frozen

from ...errors import InvalidInputError

_NO_AND_MORE = r"(?is)\s*(no|nope|don['\u2019]?t|do not)[\s,.:;!]\W*\w"


@frozen
class Question:
    """Something to ask a person."""

    text: str
    choices: Sequence[str] = ()
    """With none, the answer is free text."""
    kind: str = "question"
    """"permission", "limit", "consent" or "question"."""
    timeout: float | None = None
    tool: str | None = None
    """The tool that a permission is for."""
    other: bool = False
    """Whether free text is accepted beside the choices."""
    tool_call_id: str | None = None
    """Give it in a tool, so that the question and its answer survive a restart."""
    key: str | None = None
    """Outside a tool, this does the same: it tells the question from others of the same step."""
    id: str = ""
    agent_id: str | None = None
    """The sub-agent that asks, if one does."""
    arguments: Mapping[str, Any] | None = field(default=None, hash=False)
    """Those of the call that a permission is for. An answer may change them."""
    problem: str = ""
    """What was wrong with the arguments of the last answer, if it is asked again for that."""
    labels: Mapping[str, str] = field(factory=dict, hash=False)
    """What a choice means in plain words, where its name does not say."""

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """The question that was stored as these JSON values."""
        return cls(**{**fields, "choices": tuple(fields["choices"])})

    @property
    def lasts(self) -> bool:
        """Whether it is asked under the same id after a restart."""
        return bool(self.tool_call_id or self.key)

    def is_refusal(self, text: str) -> bool:
        """Whether the text refuses a permission and says more, as "no, use the other file" does."""
        return self.kind == "permission" and "no" in self.choices and bool(re.match(_NO_AND_MORE, text))

    def match(self, text: str) -> str | None:
        """The answer that typed text stands for: a choice, its number or its unique start.

        Free text stands for itself where it is accepted, and so does a refusal that says more.
        """
        typed = text.strip().casefold()
        exact = [choice for choice in self.choices if choice.casefold() == typed]
        numbered = [choice for number, choice in enumerate(self.choices, 1) if str(number) == typed]
        if exact or numbered:
            return (exact or numbered)[0]
        if self.other or not self.choices or self.is_refusal(text):
            return text
        begun = [choice for choice in self.choices if typed and choice.casefold().startswith(typed)]
        return begun[0] if len(begun) == 1 else None

    def checked(self, text: str | bool | None, *, in_full: bool = False) -> str | None:
        """The same, but an error if the text stands for none. None declines.

        With `in_full`, a number or the start of a choice stands for none.
        """
        if isinstance(text, bool):
            text = "yes" if text else "no"
        if not isinstance(text, str | None):
            raise InvalidInputError(f"An answer is a text, True, False or None, not {text!r}.")
        if text is None:
            return None
        chosen = self.match(text)
        if chosen is None or (in_full and chosen.casefold() != text.strip().casefold()):
            raise InvalidInputError(f"Answer with one of: {', '.join(self.choices)}.")
        return chosen


@frozen
class Answer:
    """What came of a question."""

    text: str | None
    reason: str = ""
    """Why there is no text."""
    comment: str = ""
    """The reason that the person gave, for the model to read."""
    arguments: Mapping[str, Any] | None = field(default=None, hash=False)
    """Those that the person changed."""
    who: str = "the user"
    """What the model is to call the person. It is not told a reviewer's name."""


def answer_from_text(question: Question, text: str | None) -> Answer:
    if text is None:
        return Answer(None, "the question was declined")
    if question.is_refusal(text):
        return Answer("no", comment=text.strip())
    chosen = question.match(text)
    return Answer(chosen, "" if chosen is not None else "the answer was not one of the choices")


def too_late(question: Question) -> Answer:
    return Answer(None, f"no answer came within {question.timeout or 0:g} s")


def answer_from_record(question: Question, kept: Mapping[str, Any], owner: str | None) -> Answer:
    if kept.get("late"):
        return too_late(question)
    answer = answer_from_text(question, kept["text"])
    if kept.get("by", owner) != owner:
        answer = evolve(answer, who="a reviewer")
    return evolve(answer, comment=kept.get("reason", ""), arguments=kept.get("arguments"))
