"""A session's open questions, which outlast the worker that asked them."""

import time
from contextlib import suppress
from typing import Any

from minimal_agent import ConfigError, LiveSession
from minimal_agent.session import Question

from ..relay.values import Status


class OpenQuestions:
    def __init__(self, live: LiveSession, before: Status) -> None:
        self._live = live
        self._questions = live.session.questions
        same_turn = before.turn == live.session.inbox.turn_id
        self._earlier = before.questions if same_turn else []
        self._expires = dict(before.expires)

    @property
    def open(self) -> list[Question]:
        both = {each.id: each for each in (*self._earlier, *self._live.questions)}
        return [each for each in both.values() if not self._questions.answered(each.id)]

    @property
    def unchanged(self) -> bool:
        """Whether the turn would get no further than the last time."""
        return bool(self._earlier) and len(self.open) == len(self._earlier)

    @property
    def expires(self) -> dict[str, float]:
        """A timeout counts from the first asking."""
        timed = [each for each in self.open if each.timeout is not None]
        self._expires = {q.id: self._expires.get(q.id) or time.time() + (q.timeout or 0) for q in timed}
        return self._expires

    def keep_open(self) -> None:
        """The turn is about to be suspended, which takes its questions back."""
        self._earlier = self.open

    def move_on(self) -> None:
        self._earlier = []

    async def answer(self, question_id: str, text: str | None, *, late: bool = False, **more: Any) -> None:
        """`more` is the reason and the arguments, as the front end prepared them."""
        if any(each.id == question_id for each in self._live.questions):
            with suppress(ConfigError):  # the question is open again, and says why
                await self._live.answer(question_id, text, **more)
        elif question := next((each for each in self.open if each.id == question_id), None):
            self._questions.keep(question, text, late=late, **more)

    async def expire(self) -> bool:
        late = [id for id, when in self.expires.items() if when <= time.time()]
        for question_id in late:
            await self.answer(question_id, None, late=True)
        return bool(late)
