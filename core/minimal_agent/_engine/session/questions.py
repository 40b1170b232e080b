"""Asking whoever is attached to a session."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import asdict, evolve
from pydantic_core import to_jsonable_python

from ..._storage.log import Log
from ..._values.codec import digest, dump, load
from ..._values.events import QuestionAnswered, QuestionAsked
from ..._values.messages import Role
from ...errors import InvalidInputError, SessionHaltedError
from .activity import Activity
from .bus import Bus
from .inbox import Inbox
from .question import Answer, Question, answer_from_record, answer_from_text, too_late
from .question_records import Answered, Asked
from .view import SessionView

if TYPE_CHECKING:
    from ..loop.deferring import Deferral

looking_ahead: ContextVar[bool] = ContextVar("looking_ahead", default=False)
"""Whether a call is only being checked for what it would ask, before its turn has come."""
Check = Callable[[Mapping[str, Any]], Awaitable[str]]
"""Says what is wrong with changed arguments, or ""."""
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
        self._asking: set[str] = set()
        self.deferral: Deferral | None = None
        """Takes the questions while a run ends at them."""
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
        return self._outermost() is not None or self.are_deferred

    @property
    def are_deferred(self) -> bool:
        """Whether the session's run ends at a question, and does not wait for the answer."""
        return self._top.deferral is not None

    @property
    def turn_is_deferred(self) -> bool:
        """Whether the unfinished turn began with `defer=True`, however this run goes on with it."""
        return "deferred" in self._top._inbox.about

    @property
    def open(self) -> list[Question]:
        """Those that the unfinished turn waits for, whichever process asked them."""
        stored = self._stored()
        return [Question.from_fields(stored[id]) for id in stored if not self.answered(id)]

    @property
    def fresh_answers(self) -> list[Question]:
        """Those that were answered while the turn was suspended, if it has not ended or stopped again."""
        stored = self._stored()
        return [Question.from_fields(stored[id]) for id in stored if self.answered(id)]

    async def ask(self, question: Question, check: Check | None = None) -> Answer:
        """With nobody attached, this returns at once. Arguments that fail the `check` leave it open."""
        question = evolve(question, id=self._id(question), agent_id=self._view.agent_id)
        answers = self._kept()
        while True:
            problem = (answers.checks.get(question.id) or [""])[-1]
            kept = answers.given.get(question.id)
            if kept:
                answer = answer_from_record(question, kept, self._view.owner)
            else:
                answer = await self._put(evolve(question, problem=problem))
            if check is None or answer.arguments is None:
                return answer
            problem = self._view.redact(await check(answer.arguments))
            if problem or answers.checks.get(question.id, [])[-1:] != [""]:
                answers.record(id=question.id, problem=problem)
            if not problem:
                return answer

    def prepare(
        self,
        question: Question,
        text: str | bool | None,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> dict[str, Any]:
        """Check an answer, and give it as `keep`'s keywords and as it will be stored. This writes nothing."""
        text = question.checked(text, in_full=question.kind == "permission" and self.turn_is_deferred)
        if text and question.is_refusal(text):
            text, reason = "no", f"{text.strip()} {reason}".strip()
        if text and text not in question.choices:
            text = self._view.redact(text)
        prepared: dict[str, Any] = {"text": text}
        if reason:
            prepared["reason"] = self._view.redact(reason)
        if by:
            prepared["by"] = by
        if arguments is None:
            return prepared
        if question.arguments is None or text != "yes":
            raise InvalidInputError(
                'Arguments can only be changed with "yes", to a question about a tool call.'
            )
        if not isinstance(arguments, Mapping):
            raise InvalidInputError(f"arguments maps names to values. Got a {type(arguments).__name__}.")
        try:
            plain = load(dump(to_jsonable_python(dict(arguments)))) or {}
        except ValueError as error:
            raise InvalidInputError(f"The arguments must be JSON values. {error}") from None
        shown = question.arguments
        changed = {name: value for name, value in plain.items() if name not in shown or shown[name] != value}
        if self._view.redact_json(changed) != changed:
            raise InvalidInputError("The arguments have text that this session does not store. Leave it out.")
        return prepared | {"arguments": changed} if changed else prepared

    def keep(self, question: Question, text: str | None, *, late: bool = False, **more: Any) -> None:
        """Journal an answer, so that the call that asked gets it even after a crash.

        `late` is a timeout. The rest is from `prepare`.
        """
        if text and text not in question.choices:
            text = self._view.redact(text)
        if question.tool and question.tool_call_id:
            more["call"] = [question.agent_id, question.tool_call_id, question.tool]
        self._kept().record(id=question.id, text=text, **more, **({"late": True} if late else {}))
        if question.id in self._stored():
            self._top._activity.save_totals()

    def answered(self, question_id: str) -> bool:
        """Whether an answer to it is in the journal."""
        return question_id in self._kept().given

    def kept_answer(self, question_id: str) -> str | None:
        """The answer that is in the journal. None is a refusal."""
        text: str | None = self._kept().given[question_id]["text"]
        return text

    def was_answered_with(self, question_id: str, prepared: Mapping[str, Any]) -> bool:
        """Whether its answer in the journal is this one, which is from `prepare`."""
        kept = self._kept().given[question_id]
        return all(kept.get(name) == prepared.get(name) for name in ("text", "reason", "arguments", "by"))

    def objections(self, tool_call_id: str | None, tool: str) -> int:
        """How often the person has refused or changed this call, if the run is going on with its turn."""
        run = self._activity.run
        return (
            self._kept().objections([self._view.agent_id, tool_call_id, tool]) if run and run.resumed else 0
        )

    def checks(self, question_id: str) -> Sequence[str]:
        """What was wrong each time that an answer to it changed the arguments. "" is nothing."""
        return tuple(self._kept().checks.get(question_id, ()))

    def drop_unasked(self, *, answered_too: bool) -> None:
        """A turn that was taken up again may have gone past a question, or have asked it in other words."""
        for id in list(self._stored()):
            if id not in self._top._asking and (answered_too or not self.answered(id)):
                self._close(id)

    async def _put(self, question: Question) -> Answer:
        top, run, answerer = self._top, self._activity.run, self._outermost()
        if top.deferral and run:
            obstacle = top.deferral.obstacle(run, question)
            if obstacle is None:
                answerer = partial(top.deferral.wait, run)
            elif answerer is None:
                logging.getLogger("minimal_agent").warning("A question is refused: %s.", obstacle)
                return Answer(None, obstacle)
        if answerer is None:
            return Answer(None, "nobody is attached to answer")
        self._bus.emit(QuestionAsked(question.id, question.kind))
        self._open(question)
        answer, suspended = Answer(None), False
        try:
            async with asyncio.timeout(question.timeout) as limit:
                with self.waiting():
                    answer = answer_from_text(question, await answerer(question))
        except TimeoutError:
            if not limit.expired():
                raise
            answer = too_late(question)
        except asyncio.CancelledError:
            suspended = question.lasts and run is not None and run.is_suspending
            raise
        finally:
            top._asking.discard(question.id)
            if not suspended:
                self._close(question.id)
            kept = self._kept().given.get(question.id)
            if kept:  # it may have come in time, and been on its way to the disk
                typed, answer = answer.text, answer_from_record(question, kept, self._view.owner)
                answer = answer if typed is None else evolve(answer, text=typed)
            self._bus.emit(QuestionAnswered(question.id, answer.text is not None))
        return answer

    def _open(self, question: Question) -> None:
        top = self._top
        top._asking.add(question.id)
        if top._inbox.turn_id:
            fields = asdict(evolve(question, text=self._view.redact(question.text)))
            fields["choices"] = list(question.choices)
            fields["labels"] = self._view.redact_json(fields["labels"])
            if self._stored().get(question.id) != fields:
                top._log.state(Asked).record(turn=top._inbox.turn_id, open=fields)
            top._activity.save_totals()

    def _close(self, question_id: str) -> None:
        if question_id in self._stored():
            with suppress(SessionHaltedError):
                self._top._log.state(Asked).record(close=question_id)
                self._top._activity.save_totals()

    def _stored(self) -> Mapping[str, Mapping[str, Any]]:
        top = self._top
        if top._inbox.turn_id is None:
            return {}
        asked = top._log.state(Asked)
        return asked.questions if asked.turn_id == top._inbox.turn_id else {}

    def _kept(self) -> Answered:
        return self._top._log.state(Answered)

    @property
    def _top(self) -> "Questions":
        return self._lineage()[-1]

    def _lineage(self) -> list["Questions"]:
        return [self, *self._above()]

    def _id(self, question: Question) -> str:
        """A turn that is taken up again asks under the same ids."""
        log, run = self._log, self._activity.run
        turn_id = self._top._inbox.turn_id
        if run and question.tool_call_id:
            # A permission's key says whose tool it is, so that no other tool of that name gets the answer.
            whose = [question.key] if question.key and question.kind == "permission" else []
            key = dump([log.prefix, question.tool_call_id, question.kind, question.text, *whose])
        elif run and question.key and turn_id:
            step = sum(message.role is Role.ASSISTANT for message in log.live)
            key = dump([log.prefix, turn_id, step, question.kind, question.key])
        else:
            return f"q-{secrets.token_hex(6)}"
        count = 1
        if not looking_ahead.get():
            count = run.asked[key] = run.asked[key] + 1
        return f"q-{digest(b'%b%d' % (key, count)).hex()[:12]}"

    def _outermost(self) -> Answerer | None:
        return next((each._answerers[-1] for each in reversed(self._lineage()) if each._answerers), None)
