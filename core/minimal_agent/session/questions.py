"""Asking whoever is attached to a session."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from ..bus.events import QuestionAnswered, QuestionAsked

if TYPE_CHECKING:
    from .scope import Scope


@frozen
class Question:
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


@frozen
class Answer:
    text: str | None
    reason: str = ""
    """Why there is no text."""


Answerer = Callable[[Question], Awaitable[str | None]]
"""Returns None to decline."""


class Questions:
    def __init__(self, scope: "Scope") -> None:
        self._scope = scope
        self._answerers: list[Answerer] = []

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
        answerer = self._outermost()
        if answerer is None:
            return Answer(None, "nobody is attached to answer")
        question = evolve(
            question, id=question.id or f"q-{secrets.token_hex(6)}", agent_id=self._scope.agent_id
        )
        self._scope.bus.emit(QuestionAsked(question.id, question.kind))
        answer = Answer(None, "the question was declined")
        try:
            async with asyncio.timeout(question.timeout):
                text = await answerer(question)
            if text is not None:
                answer = Answer(question.match(text), "the answer was not one of the choices")
        except TimeoutError:
            answer = Answer(None, f"no answer came within {question.timeout:g} s")
        finally:
            self._scope.bus.emit(QuestionAnswered(question.id, answer.text is not None))
        return answer if answer.text is None else Answer(answer.text)

    def _outermost(self) -> Answerer | None:
        lineage = reversed(list(self._scope.lineage()))
        return next((scope.questions._answerers[-1] for scope in lineage if scope.questions._answerers), None)
