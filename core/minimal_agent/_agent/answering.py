"""Answering a waiting session's question, in whichever process has its id."""

from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.loop.requests import Request, Requests, reopen_failed_turn
from .._engine.loop.result import AskResult
from .._engine.loop.terms import going_on_with, is_deferred
from .._engine.session.question import Question
from .._engine.tools.outcomes import calls_between
from .._storage.owners import Owner
from .._values.loops import off_loop
from ..errors import InvalidInputError, QuestionNotOpenError, SessionBusyError
from . import asking
from .arguments import AnswerArguments, run_options
from .output import check_output
from .repeats import load_for_answer, when_free
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent


async def open_questions(agent: "Agent", session_id: str, owner: Owner | None) -> list[Question]:
    meta = await off_loop(lambda: agent.session_manager.read_meta(session_id, owner=owner))
    return [Question.from_fields(each) for each in meta.questions]


async def answer_and_go_on(
    agent: "Agent",
    session_id: str,
    question_id: str,
    said: Mapping[str, Any],
    output: object,
    keywords: Mapping[str, Any],
) -> AskResult:
    """`said` has the keywords of `Questions.prepare`, and `keywords` those of the run that goes on."""
    options = run_options({"defer": True, **keywords}, AnswerArguments, output=output)
    check_output(options)
    session = await load_for_answer(agent, session_id, question_id, keywords)
    scope = session.scope
    async with AsyncExitStack() as stack:
        stack.callback(scope.keep_for_next_open)
        stack.push_async_callback(session.aclose)
        # Held from the answer to the run's end, so that of two answers only one finds the question open.
        await _hold(session, question_id, stack)
        question, request = _find(session, question_id)
        prepared = session.questions.prepare(question, **said)
        is_repeat = session.questions.answered(question_id)
        if is_repeat and not session.questions.was_answered_with(question_id, prepared):
            raise QuestionNotOpenError(
                f"Question {question_id} has another answer already. If the run that it started was cut "
                f"short, go on with agent.ask(None, session={session_id!r})."
            )
        if request is None:
            going_on_with(scope, options)
            request = scope.log.state(Requests).note_answer(question)
        if not is_repeat:
            session.questions.keep(question, **prepared)
            # First, so that nothing is done on an answer that a crash could take off the record.
            await session.flush(durable=True)
        if request.end is not None:
            return await asking.repeated(agent.spec.for_context(session.context), scope, request, options)
        reopen_failed_turn(scope, request)
        result = await asking.ask(agent, None, options, {**keywords, "session": session})
        # The whole turn's, so that a repeat gives the same.
        result = evolve(result, read_calls=calls_between(scope.log, request.start))
    for asked in result.questions:
        if asked.id == question_id and asked.problem:
            raise InvalidInputError(f"The question is still open: {asked.problem}")
    return result


async def _hold(session: Session, question_id: str, held: AsyncExitStack) -> None:
    """It waits for a run that another answer started, but not for a live session, which may never let go."""

    def hold() -> Awaitable[None]:
        return held.enter_async_context(session.held())

    if is_deferred(session.scope) or question_id in session.scope.log.state(Requests).answered:
        return await when_free(hold)
    try:
        return await hold()
    except SessionBusyError as error:
        if all(each.id != question_id for each in session.questions.open):
            text = f"Question {question_id} is not open, and its session is running."
            raise QuestionNotOpenError(text) from None
        error.add_note("If a live session or an App has it, answer through that.")
        raise


def _find(session: Session, question_id: str) -> tuple[Question, Request | None]:
    """An answered one counts, so that an answer can be sent again. It comes with its turn's request."""
    questions, answered = session.questions, session.scope.log.state(Requests).answered
    if question_id in answered and questions.answered(question_id):
        request, fields = answered[question_id]
        return Question.from_fields(fields), request
    for question in (*questions.open, *questions.fresh_answers):
        if question.id == question_id:
            return question, None
    why = "was answered already" if questions.answered(question_id) else "is not open"
    ids = ", ".join(each.id for each in questions.open)
    waits = f"The session waits for {ids}." if ids else "The session waits for no answer."
    raise QuestionNotOpenError(f"Question {question_id} {why}. {waits}")
