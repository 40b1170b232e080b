"""A question as a form, and the form's result as an answer."""

from typing import Any

from mcp import types
from mcp.server.session import ServerSession

from minimal_agent import LiveSession
from minimal_agent.session import Question
from minimal_agent_plugins._shared.text import sendable


def can_elicit(client: ServerSession) -> bool:
    forms = types.ElicitationCapability(form=types.FormElicitationCapability())
    return client.check_client_capability(types.ClientCapabilities(elicitation=forms))


def form(question: Question) -> types.ElicitRequestFormParams:
    field: dict[str, Any] = {"type": "string", "title": "Answer"}
    choices = list(map(sendable, question.choices))
    if choices and question.other:
        field["description"] = f"{', '.join(choices)}, or your own words"
    elif choices:
        field["enum"] = choices
    return types.ElicitRequestFormParams(
        message=sendable(question.text),
        requested_schema={"type": "object", "properties": {"answer": field}, "required": ["answer"]},
    )


async def answer(live: LiveSession, question: Question, result: object) -> None:
    """Anything but an accepted form with a fitting answer declines."""
    text = None
    if isinstance(result, types.ElicitResult) and result.action == "accept":
        text = (result.content or {}).get("answer")
    await live.answer(question.id, question.match(text) if isinstance(text, str) else None)
