"""A live session's questions: those that its running turn waits at, and those of a deferred turn."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from minimal_agent.errors import InvalidInputError
from minimal_agent.session import Question

from .events import QuestionClosed, QuestionOpened

if TYPE_CHECKING:
    from .session import SessionDriver

REOPEN_SECONDS = 30
CHECK_SECONDS = 0.01

Arguments = Mapping[str, Any] | None


class LiveQuestions:
    def __init__(self, live: "SessionDriver", interactive: bool) -> None:
        self._live = live
        self._session = live.session
        self._questions = live.session.questions
        self._interactive = interactive
        self._asked: dict[str, tuple[Question, asyncio.Future[str | None]]] = {}
        self._announced: set[str] = set()
        """The deferred questions that subscribers were told of."""
        self.has_answers = False
        """Whether a deferred question was answered here since the last run began."""

    @property
    def open(self) -> list[Question]:
        found = {each.id: each for each in self._questions.open} if self.defers else {}
        found |= {id: question for id, (question, _) in self._asked.items()}
        return [question for id, question in found.items() if not self._questions.answered(id)]

    @property
    def defers(self) -> bool:
        """Whether the unfinished turn is to stop at its questions, so that any process can answer them."""
        if self._live.relayed or not self._live.turns.is_deferred:
            return False
        # A front end such as `run` brings an answerer of its own.
        return self._interactive or self._session.running or not self._questions.attached

    @property
    def hold_the_turn(self) -> bool:
        """Whether a deferred turn would get no further than it has."""
        return self.defers and bool(self._questions.open) and not self._questions.fresh_answers

    def announce(self) -> None:
        """Tell the subscribers how the deferred questions have changed."""
        now = {each.id: each for each in self.open if each.id not in self._asked}
        before, self._announced = self._announced, set(now)
        for id in before - now.keys():
            self._session.events.emit(QuestionClosed(id))
        for id, question in now.items():
            if id not in before:
                self._session.events.emit(QuestionOpened(question))

    async def ask(self, question: Question) -> str | None:
        """The session's answerer."""
        # Whoever sees the question can count on the call that asks it being on disk.
        await self._session.flush(durable=True)
        if self._questions.answered(question.id):  # meanwhile, to its asking before a restart
            return self._questions.kept_answer(question.id)
        waiting: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._asked[question.id] = question, waiting
        self._session.events.emit(QuestionOpened(question))
        try:
            return await waiting
        finally:
            del self._asked[question.id]
            self._session.events.emit(QuestionClosed(question.id))

    async def answer(self, id: str, text: str | bool | None, reason: str, arguments: Arguments) -> bool:
        """As `LiveSession.answer`."""
        checks = len(self._questions.checks(id))
        give = self._answer_deferred if self.defers and id not in self._asked else self._answer_asked
        kept = await give(id, text, reason, arguments)
        if kept and "arguments" in kept:
            await self.until_checked(id, checks, REOPEN_SECONDS)
        return kept is not None

    async def until_checked(self, id: str, checks: int, seconds: float) -> None:
        """Only the turn has the tool, so wait for what it finds in the changed arguments.

        `checks` is how many it had made before.
        """

        def is_pending() -> bool:
            found = self._questions.checks(id)[checks:]
            is_open = any(each.id == id for each in self._live.questions)
            return self._live.busy and (not found or (bool(found[-1]) and not is_open))

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while is_pending():  # noqa: ASYNC110
                    await asyncio.sleep(CHECK_SECONDS)
        for problem in self._questions.checks(id)[checks:]:
            if problem:
                raise InvalidInputError(f"The question is still open: {problem}")

    async def _answer_deferred(
        self, id: str, text: str | bool | None, reason: str, arguments: Arguments
    ) -> dict[str, Any] | None:
        """Returns the answer as it was kept, or None if the question is not open."""
        live = self._live
        if live.before_turn:
            await live.before_turn()  # it may bring the turn's services
        async with self._session.held():
            question = next((each for each in self._questions.open if each.id == id), None)
            if question is None:
                return None
            live.turns.check_can_go_on(live.options)
            prepared = self._questions.prepare(question, text, reason, arguments)
            self._questions.keep(question, **prepared)
            await self._session.flush(durable=True)
            self.announce()
            self.has_answers = True
            live.wake()
        return prepared

    async def _answer_asked(
        self, id: str, text: str | bool | None, reason: str, arguments: Arguments
    ) -> dict[str, Any] | None:
        with suppress(TimeoutError):
            # After a restart, the call that asked needs a moment to get back to its question.
            async with asyncio.timeout(REOPEN_SECONDS):
                while self._may_be_asked(id):
                    await self._live.feed.changed()
        if id not in self._asked or self._questions.answered(id):
            return None
        question, waiting = self._asked[id]
        if waiting.done():
            return None
        prepared = self._questions.prepare(question, text, reason, arguments)
        self._questions.keep(question, **prepared)
        try:
            # First, so that nothing is done on an answer that a crash could take off the record.
            await self._session.flush(durable=True)
        finally:
            if not waiting.done():
                waiting.set_result(question.checked(text))
        return prepared

    def _may_be_asked(self, id: str) -> bool:
        if id in self._asked or self._questions.answered(id):
            return False
        return self._live.is_resuming or (self._live.busy and any(q.id == id for q in self._questions.open))
