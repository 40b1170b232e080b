"""Trying a call again with another prompt, model or tool result.

A try is one call in a scope of its own below the session. So it passes the session's gates, is billed to it
and is on its record, while the conversation stays as it is. No loop reads its reply, so no tool runs.
"""

import json
from collections.abc import Sequence
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import Field

from minimal_agent import LLM, Agent, ConfigError, LiveSession, Message, MinimalAgentError, ModelOptions, Role
from minimal_agent.audit import CallReader, ReconstructedCall, Source, read_agent_meta, read_call_records
from minimal_agent.llm import LLMTool, Models, TextPart
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.audit.runs import call_view
from minimal_agent_plugins.server.api import JSON, MAX_TEXT, AgentStored, Body, Live, Stored

from .calls import outcome

SPAWNED_BY = "try_again"
SHOWN = 10
_PORTABLE = {*ModelOptions.__optional_keys__, "response_format"} - {"effort", "extra"}
"""The recorded options that any model takes. The others are fields of one vendor's request."""

router = APIRouter()


class Changes(Body):
    """What is not given stays as it was."""

    model: str | None = Field(None, max_length=200)
    system: str | None = Field(None, max_length=MAX_TEXT)
    message: str | None = Field(None, max_length=MAX_TEXT)
    results: list[Annotated[str, Field(max_length=MAX_TEXT)] | None] = Field(default_factory=list)
    """For the latest tool results, in their order."""


@router.get("/calls/{call_id}/tries")
def tries(root: Stored, source: AgentStored, call_id: str) -> JSON:
    """What can be changed, and the latest tries."""
    original = CallReader(source).call(call_id)
    made = [
        (str(meta.get("created_at")), child)
        for child in root.children()
        if (meta := read_agent_meta(child) or {}).get("spawned_by") == SPAWNED_BY
        and meta.get("task") == _task(call_id)
    ]
    prompts = _prompts(source, original.assembled)
    results = _results(original.assembled)
    shown = []
    for _, child in sorted(made, key=lambda each: each[0], reverse=True)[:SHOWN]:
        for record in read_call_records(child)[-1:]:
            view = call_view(child, CallReader(child), record["call_id"])
            sent = {each.text for each in view.input.assembled}
            changed = [name for name, text in prompts.items() if text and text not in sent]
            if not prompts["system"] and view.input.assembled[:1] != original.assembled[:1]:
                changed.append("system")
            if _results(view.input.assembled) != results:
                changed.append("results")
            shown.append(outcome(view) | {"changed": changed})
    return JSON(prompts | {"results": results, "tries": shown})


@router.post("/calls/{call_id}/tries", status_code=201)
async def try_again(live: Live, source: AgentStored, call_id: str, changes: Changes) -> JSON:
    original = await off_loop(CallReader(source).call, call_id)
    if not original.verified:
        raise ConfigError(f"This call cannot be sent again: {original.unverified_reason}.")
    messages = await off_loop(_changed, source, original.assembled, changes)
    recorded = await off_loop(_recorded_options, source, call_id)
    await live.refresh()
    if live.busy or live.session.running:
        raise HTTPException(409, "The session is working. Try the call again when its turn has ended.")
    live.agent.prepare(live.session.context)
    models = await live.session.provide(Models)
    assert models
    llm = _model(models, original, (changes.model or "").strip())
    options = {name: value for name, value in recorded.items() if name in _PORTABLE}
    if (llm.model, str(llm.backend)) == (original.model, original.backend):
        extra = {name: value for name, value in recorded.items() if name not in _PORTABLE}
        options |= {"extra": extra, "reasoning": False}  # `extra` has what was asked of its reasoning
    options |= {"tools": [LLMTool(**each) for each in original.offered or ()], "provider_tools": None}
    # As the session's task, so that a rewind or a shutdown waits for it.
    work = _send(live, llm, messages, options, _task(call_id))
    refusal = await live.session.tasks.spawn(work, name="trying a call again")
    if refusal:
        raise refusal
    return JSON({"model": llm.model}, 201)


async def _send(
    live: LiveSession, llm: LLM, messages: list[Message], options: dict[str, Any], task: str
) -> Exception | None:
    """An error is returned, since a task that raises is logged as a fault."""

    async def work() -> None:
        await llm.generate(messages, **options)

    # With no settings of its own, it works under the session's.
    agent = await off_loop(lambda: Agent(llm, name=live.agent.name, context_sources=(), enable_skills=False))
    try:
        async with live.session.held():
            with live.session.view.spawn(spawned_by=SPAWNED_BY, task=task) as scope:
                async with aclosing(scope):
                    result = await agent.ask(None, session=agent.new_context(scope), work=work)
    except MinimalAgentError as error:
        return error
    return None if result.status == "completed" else MinimalAgentError(result.reason or result.status)


def _task(call_id: str) -> str:
    return f"Try the call {call_id} again"


def _model(models: Models, original: ReconstructedCall, name: str) -> LLM:
    if name and name != original.model:
        return models.named(name)
    for llm in (models.current, models.own, *models.own.fallbacks):
        if (llm.model, str(llm.backend)) == (original.model, original.backend):
            return llm
    if original.model and original.backend == str(models.own.backend):
        return models.named(original.model)
    raise ConfigError(
        f"This session cannot reach {original.model} on {original.backend}. Name another model."
    )


def _asking(source: Source, messages: Sequence[Message]) -> int | None:
    """The place of the user's latest message. What a plugin added for one call only counts last."""
    said = {each.text for each in source.log.lines if each and each.role is Role.USER}
    places = [at for at, each in enumerate(messages) if each.role is Role.USER]
    return max(places, key=lambda at: (messages[at].text in said, at), default=None)


def _prompts(source: Source, messages: Sequence[Message]) -> dict[str, str | None]:
    at = _asking(source, messages)
    system = messages[0].text if messages and messages[0].role is Role.SYSTEM else ""
    return {"system": system, "message": None if at is None else messages[at].text}


def _latest_results(messages: Sequence[Message]) -> list[int]:
    """The places of the results of the latest reply that called tools."""
    asked = max((at for at, each in enumerate(messages) if each.tool_calls), default=len(messages))
    return [at for at in range(asked, len(messages)) if messages[at].role is Role.TOOL]


def _results(messages: Sequence[Message]) -> list[dict[str, str]]:
    names = {call.id: call.name for each in messages for call in each.tool_calls or ()}
    latest = (messages[at] for at in _latest_results(messages))
    return [{"name": names.get(each.tool_call_id or "", "a tool"), "text": each.text} for each in latest]


def _with_text(message: Message, text: str) -> Message:
    content = message.content
    media = [part for part in content if part.type != "text"] if isinstance(content, list) else []
    return message.model_copy(update={"content": [TextPart(text=text), *media] if media else text})


def _changed(source: Source, original: Sequence[Message], changes: Changes) -> list[Message]:
    messages = list(original)
    if changes.message is not None:
        at = _asking(source, messages)
        if at is None or not changes.message.strip():
            raise ConfigError(
                "The message is empty." if at is not None else "This call has no user's message."
            )
        messages[at] = _with_text(messages[at], changes.message)
    places = _latest_results(messages)
    if len(changes.results) > len(places):
        raise ConfigError(
            f"This call has {len(places)} tool result(s) to change, not {len(changes.results)}."
        )
    for place, text in zip(places, changes.results, strict=False):
        if text is not None:
            messages[place] = _with_text(messages[place], text)
    if changes.system is not None:
        rest = messages[1:] if messages[0].role is Role.SYSTEM else messages
        messages = [Message(role=Role.SYSTEM, content=changes.system), *rest] if changes.system else rest
    return messages


def _recorded_options(source: Source, call_id: str) -> dict[str, Any]:
    """A record names them only where they differ from those of the call that it builds on."""
    records = {each.get("call_id"): each for each in read_call_records(source)}
    record = records.pop(call_id, None)
    while record and "options" not in record.get("given", {}):
        record = records.pop(record["after"], None)
    ref = record["given"]["options"] if record else None
    return json.loads(CallReader(source).blob(ref)) if ref else {}
