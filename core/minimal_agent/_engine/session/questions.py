"""Asking whoever is attached to a session."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import evolve, frozen

from ..._storage.log import Log
from ..._storage.state import State
from ..._values.codec import digest, dump
from ..._values.events import QuestionAnswered, QuestionAsked
from ..._values.messages import Role
from ...errors import ConfigError
from .activity import Activity
from .bus import Bus
from .inbox import Inbox
from .view import SessionView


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

    def match(self, text: str) -> str | None:
        """The answer that typed text stands for: a choice, its number or its unique start."""
        typed = text.strip().casefold()
        exact = [choice for choice in self.choices if choice.casefold() == typed]
        numbered = [choice for number, choice in enumerate(self.choices, 1) if str(number) == typed]
        if exact or numbered:
            return (exact or numbered)[0]
        if self.other or not self.choices:
            return text
        begun = [choice for choice in self.choices if typed and choice.casefold().startswith(typed)]
        return begun[0] if len(begun) == 1 else None

    def checked(self, text: str | None) -> str | None:
        """The same, but an error if the text stands for none. None declines."""
        if text is not None and (text := self.match(text)) is None:
            raise ConfigError(f"Answer with one of: {', '.join(self.choices)}.")
        return text


@frozen
class Answer:
    """What came of a question."""

    text: str | None
    reason: str = ""
    """Why there is no text."""


def _answer(question: Question, text: str | None) -> Answer:
    if text is None:
        return Answer(None, "the question was declined")
    chosen = question.match(text)
    return Answer(chosen, "" if chosen is not None else "the answer was not one of the choices")


def _too_late(question: Question) -> Answer:
    return Answer(None, f"no answer came within {question.timeout or 0:g} s")


class Answers(State):
    name = "answer"

    def reset(self) -> None:
        self.given: dict[str, str | None] = {}
        self.late: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        self.given[data["id"]] = data["text"]
        if data.get("late"):
            self.late.add(data["id"])

    def moved(self) -> None:
        self.reset()


Answerer = Callable[[Question], Awaitable[str | None]]
"""Returns None to decline."""


class Questions:
    """Asks whoever is attached to the session, and keeps their answers."""

    def __init__(
        self,
        log: Log,
        bus: Bus,
        inbox: Inbox,
        view: SessionView,
        above: Callable[[], list["Questions"]],
        activity: Activity,
    ) -> None:
        """`above` gives those of the agents that this one works under, nearest first."""
        self._log = log
        self._bus = bus
        self._inbox = inbox
        self._view = view
        self._above = above
        self._activity = activity
        self._answerers: list[Answerer] = []
        self.waits = 0
        """How many answers this scope and its sub-agents are waiting for."""

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark time spent on a person, which timeouts leave out."""
        lineage = self._lineage()
        for each in lineage:
            each.waits += 1
        try:
            yield
        finally:
            for each in lineage:
                each.waits -= 1

    @contextmanager
    def attach(self, answerer: Answerer) -> Iterator[None]:
        """Take this session's questions, and its sub-agents', within the block."""
        self._answerers.append(answerer)
        try:
            yield
        finally:
            self._answerers.remove(answerer)

    @property
    def attached(self) -> bool:
        return self._outermost() is not None

    async def ask(self, question: Question) -> Answer:
        """With nobody attached, this returns at once."""
        question = evolve(question, id=self._id(question), agent_id=self._view.agent_id)
        kept = self._kept().given
        if question.id in self._kept().late:
            return _too_late(question)
        if question.id in kept:
            return _answer(question, kept[question.id])
        answerer = self._outermost()
        if answerer is None:
            return Answer(None, "nobody is attached to answer")
        self._bus.emit(QuestionAsked(question.id, question.kind))
        answer = Answer(None)
        try:
            async with asyncio.timeout(question.timeout) as limit:
                with self.waiting():
                    answer = _answer(question, await answerer(question))
        except TimeoutError:
            if not limit.expired():
                raise
            answer = _too_late(question)
            if question.id in (kept := self._kept().given):  # it came in time, and was being written
                answer = _answer(question, kept[question.id])
        finally:
            self._bus.emit(QuestionAnswered(question.id, answer.text is not None))
        return answer

    def keep(self, question: Question, text: str | None, *, late: bool = False) -> None:
        """Journal an answer, so that the call that asked gets it even after a crash. `late` is a timeout."""
        if text and text not in question.choices:
            text = self._view.redact(text)
        self._kept().record(id=question.id, text=text, **({"late": True} if late else {}))

    def answered(self, question_id: str) -> bool:
        """Whether an answer to it is in the journal."""
        return question_id in self._kept().given

    def kept_answer(self, question_id: str) -> str | None:
        """The answer that is in the journal. None is a refusal."""
        return self._kept().given[question_id]

    def _kept(self) -> Answers:
        return self._lineage()[-1]._log.state(Answers)

    def _lineage(self) -> list["Questions"]:
        return [self, *self._above()]

    def _id(self, question: Question) -> str:
        """A turn that is taken up again asks under the same ids."""
        log, run = self._log, self._activity.run
        turn_id = self._lineage()[-1]._inbox.turn_id
        if run and question.tool_call_id:
            key = dump([log.prefix, question.tool_call_id, question.kind, question.text])
        elif run and question.key and turn_id:
            step = sum(message.role is Role.ASSISTANT for message in log.live)
            key = dump([log.prefix, turn_id, step, question.kind, question.key])
        else:
            return f"q-{secrets.token_hex(6)}"
        run.asked[key] += 1
        return f"q-{digest(b'%b%d' % (key, run.asked[key])).hex()[:12]}"

    def _outermost(self) -> Answerer | None:
        return next((each._answerers[-1] for each in reversed(self._lineage()) if each._answerers), None)
