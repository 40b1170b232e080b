"""A client's answer to a question. An owner approves their own session's call only if the app lets them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from minimal_agent.errors import InvalidInputError
from minimal_agent.plugins import off_loop, resolved
from minimal_agent.session import Question

from .session import SessionDriver

MayApprove = Callable[[str, Question], bool | Awaitable[bool]]


class ApprovalNotAllowedError(InvalidInputError):
    """An owner tried to approve a call that is for someone else to approve."""


async def answer_for_client(
    live: SessionDriver,
    question_id: str,
    text: str | bool | None,
    *,
    reason: str = "",
    arguments: Mapping[str, Any] | None = None,
) -> bool:
    """`live.answer`, for a route that the session's owner calls. It obeys the app's `may_approve`."""
    if (owner := live.session.owner) is not None:
        await live.refresh()
        await live.settled()
        waiting = (*live.questions, *live.session.questions.open)
        question = next((each for each in waiting if each.id == question_id), None)
        if question is None:
            return False
        if _approves(question, text):
            rule = live.host and live.host.may_approve
            if not (rule and await resolved(await off_loop(rule, owner, question))):
                raise ApprovalNotAllowedError(
                    "This call waits for a reviewer. You can refuse it, but the app's may_approve does not "
                    "let you approve it."
                )
    return await live.answer(question_id, text, reason=reason, arguments=arguments)


def _approves(question: Question, text: str | bool | None) -> bool:
    if question.kind != "permission":
        return False
    chosen = question.checked(text)
    return chosen is not None and chosen != "no" and not question.is_refusal(chosen)
