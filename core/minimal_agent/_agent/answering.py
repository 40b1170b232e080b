"""Answering a waiting session's question, in whichever process has its id."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from .._engine.loop.result import AskResult
from .._engine.loop.terms import going_on_with, is_deferred
from .._engine.session.questions import Question, Questions
from .._storage.owners import Owner
from .._values.loops import off_loop
from ..errors import ConfigError, QuestionNotOpenError, SessionBusyError
from . import asking
from .arguments import AnswerArguments, run_options
from .output import check_output
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

BUSY_SECONDS = 30
"""How long an answer waits for the run that another question's answer started."""
RETRY_SECONDS = 0.05


async def open_questions(agent: "Agent", session_id: str, owner: Owner | None) -> list[Question]:
    meta = await off_loop(lambda: agent.session_manager.read_meta(session_id, owner=owner))
    return [Question.from_fields(each) for each in meta.questions]


async def answer_and_go_on(
    agent: "Agent",
    session_id: str,
    question_id: str,
    answer: str | bool | None,
    reason: str,
    arguments: Mapping[str, Any] | None,
    owner: Owner | None,
    keywords: Mapping[str, Any],
) -> AskResult:
    """`keywords` are those of the run that goes on."""
    given = {"defer": True, **keywords}
    output = given.pop("output", None)
    options = run_options(given, AnswerArguments, output=output)
    check_output(options)
    session = await agent.load_session(session_id, owner=owner)
    async with AsyncExitStack() as stack:
        stack.callback(session.scope.keep_for_next_open)
        stack.push_async_callback(session.aclose)
        # Held from the answer to the run's end, so that of two answers only one finds the question open.
        await _hold(agent, session, question_id, stack)
        question = _find(session.questions, question_id)
        going_on_with(session.scope, options)
        await _keep(session, question, session.questions.prepare(question, answer, reason, arguments))
        result = await asking.ask(agent, None, options, {**given, "session": session, "owner": owner})
    for asked in result.questions:
        if asked.id == question_id and asked.problem:
            raise ConfigError(f"The question is still open: {asked.problem}")
    return result


async def _keep(session: Session, question: Question, prepared: dict[str, Any]) -> None:
    if not session.questions.answered(question.id):
        session.questions.keep(question, **prepared)
        # First, so that nothing is done on an answer that a crash could take off the record.
        await session.flush(durable=True)
    elif not session.questions.was_answered_with(question.id, prepared):
        raise QuestionNotOpenError(
            f"Question {question.id} has another answer already, and the run that it started was cut "
            f"short. Go on with agent.ask(None, session={session.session_id!r})."
        )


async def _hold(agent: "Agent", session: Session, question_id: str, held: AsyncExitStack) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return await held.enter_async_context(session.held())
        except SessionBusyError as error:
            still_open = await open_questions(agent, session.session_id, session.owner)
            if all(each.id != question_id for each in still_open):
                text = f"Question {question_id} is not open, and its session is running."
                raise QuestionNotOpenError(text) from None
            if not is_deferred(session.scope):
                error.add_note("If a live session or an App has it, answer through that.")
                raise
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(RETRY_SECONDS)


def _find(questions: Questions, question_id: str) -> Question:
    """An answered one counts if its run was cut short, so that the same request can be sent again."""
    for question in (*questions.open, *questions.fresh_answers):
        if question.id == question_id:
            return question
    why = "was answered already" if questions.answered(question_id) else "is not open"
    ids = ", ".join(each.id for each in questions.open)
    waits = f"The session waits for {ids}." if ids else "The session waits for no answer."
    raise QuestionNotOpenError(f"Question {question_id} {why}. {waits}")
