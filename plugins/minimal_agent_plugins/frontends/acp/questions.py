"""Putting a question to the person in the editor."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import Client, schema

from minimal_agent.cli import one_line
from minimal_agent.plugins import off_loop
from minimal_agent.session import Question

from .updates import plain

_APPROVALS: dict[str, tuple[str, Any]] = {
    "yes": ("Allow once", "allow_once"),
    "session": ("Allow in this session", "allow_always"),
    "always": ("Always allow", "allow_always"),
    "no": ("Refuse", "reject_once"),
}


async def by_form(client: Client, session_id: str, question: Question) -> str | None:
    field = schema.ElicitationStringPropertySchema(title="Answer")
    if question.choices and question.other:
        field.description = f"{', '.join(question.choices)}, or your own words"
    elif question.choices:
        field.enum = list(question.choices)
    form = schema.ElicitationSchema(properties={"answer": field}, required=["answer"])
    reply = await client.create_elicitation(
        question.text, schema.ElicitationFormSessionMode(session_id=session_id, requested_schema=form)
    )
    if not isinstance(reply, schema.AcceptElicitationResponse):
        return None
    text = (reply.content or {}).get("answer")
    return question.match(text) if isinstance(text, str) else None


async def by_options(
    client: Client, session_id: str, question: Question, diffs: list[schema.FileEditToolCallContent] | None
) -> str | None:
    """`diffs` is None unless the editor is showing the call that asks."""
    labels = _APPROVALS if question.kind != "question" else {}
    offered = {choice: labels.get(choice, (choice, "allow_once")) for choice in question.choices}
    for choice, label in question.labels.items():
        name = f"Allow {label}" if question.kind == "permission" else label.capitalize()
        offered[choice] = name, "reject_once" if choice == "no" else offered[choice][1]
    if all(kind != "reject_once" for _, kind in offered.values()):
        offered["(no answer)"] = "Don't answer", "reject_once"
    for diff in diffs or ():
        if diff.old_text is None:  # only now is the file sure to be unchanged
            with suppress(OSError):
                diff.old_text = await off_loop(Path(diff.path).read_text, "utf-8", "replace")
    call = schema.ToolCallUpdate(
        tool_call_id=question.id if diffs is None else question.tool_call_id or question.id,
        title=one_line(question.text.partition("\n")[0]),
        content=[*(diffs or ()), plain(question.text)],
    )
    options = [
        schema.PermissionOption(option_id=id, name=name, kind=kind) for id, (name, kind) in offered.items()
    ]
    reply = await client.request_permission(session_id=session_id, tool_call=call, options=options)
    chosen = reply.outcome.option_id if isinstance(reply.outcome, schema.AllowedOutcome) else None
    return chosen if chosen in question.choices else None
