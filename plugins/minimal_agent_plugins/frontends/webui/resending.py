"""Sending a past message again, as it was or edited. What followed it is kept as a branch."""

from attrs import evolve
from fastapi import APIRouter, HTTPException
from pydantic import Field

from minimal_agent import ConfigError, LiveSession, Message, Role
from minimal_agent.llm import ContentPart, Models, TextPart
from minimal_agent.session import Position, past_runs
from minimal_agent_plugins._shared.attached import attached_name
from minimal_agent_plugins._shared.event_text import RELAYED
from minimal_agent_plugins.rewind.api import Branch, PlanChangedError, Rewinder, RewindError, RewindPlan
from minimal_agent_plugins.server.api import JSON, MAX_TEXT, Body, Live, message_content

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)


class Resend(Body):
    run: int
    """The number of the run that the message started."""
    text: str | None = Field(None, max_length=MAX_TEXT)
    """In place of the message's own. Its attachments stay."""
    keep_files: bool = False
    plan_id: str | None = None
    """The plan that was shown, without which no file is put back."""


@router.post("/resend")
async def resend(live: Live, body: Resend) -> JSON:
    """If files have changed since the message, it first does nothing and answers with the plan."""
    await live.session.flush()
    message, position = _prompt(live, body.run)
    content = _content(message, body.text)
    rewinder = Rewinder(live.agent.session_manager, live)
    try:
        plan = await rewinder.plan(to_run=body.run, files=not body.keep_files)
    except RewindError:
        if body.plan_id:
            raise
        plan = await rewinder.plan(to_run=body.run, files=False)
    if body.plan_id and body.plan_id != plan.id:
        raise PlanChangedError
    if plan.changes and not body.plan_id:
        return JSON({"sent": False, "plan_id": plan.id, "rows": plan.rows(), "notes": plan.notes})
    if live.busy:
        raise HTTPException(409, "A turn is running. Stop it first, or wait for its end.")
    branch = await _rewind_keeping_model(live, rewinder, evolve(plan, position=position))
    await live.post(content)
    return JSON({"sent": True, "branch": branch.number})


async def _rewind_keeping_model(live: LiveSession, rewinder: Rewinder, plan: RewindPlan) -> Branch:
    """A switch of model rewinds with the conversation, but the message is meant for the one now picked."""
    models, picked = await live.session.provide(Models), _picked_model(live)
    assert models
    # A handoff clears the pick too, and that was no person's choice.
    was_cleared = picked is None and models.handed is not None
    branch = await rewinder.apply(plan)
    if picked != _picked_model(live) and not was_cleared:
        async with live.session.held():
            await models.switch(picked)
    return branch


def _picked_model(live: LiveSession) -> str | None:
    history = live.session.history
    switches = history.records("model", history.position)
    return switches[-1][1]["name"] if switches else None


def _prompt(live: LiveSession, number: int) -> tuple[Message, Position]:
    """The message that started a run, and the point just before it: the notes that came with it stay."""
    history = live.session.history
    run = next((each for each in past_runs(history) if each.number == number and each.live), None)
    if run is None:
        raise HTTPException(409, "That message is no longer in this conversation.")
    start = history.journal[run.before.records]
    line = start.at - 1 if start else -1
    message = history.lines[line] if line >= run.before.messages else None
    # Sent again, a hook's or an agent's words would count as the person's.
    if message is None or message.role is not Role.USER or RELAYED.match(message.text):
        raise ConfigError("Only a message of your own can be sent again.")
    return message, Position(line, run.before.records)


def _content(message: Message, text: str | None) -> str | list[ContentPart]:
    if text is None:
        return message.content or ""
    parts = message.content if isinstance(message.content, list) else []
    files = [part for part in parts if not isinstance(part, TextPart) or attached_name(part)]
    return message_content(text, files)
