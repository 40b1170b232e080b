"""One task, from its posting until its session is idle, with its questions put to the client as forms."""

import asyncio
from typing import Any

from mcp import MCPError, types
from mcp.server.session import ServerSession

from minimal_agent import LiveSession
from minimal_agent.bus import Delta, Event, ToolStarted
from minimal_agent.llm import Usage
from minimal_agent.session import Question
from minimal_agent_plugins._shared.text import sendable


class Call:
    """On newer revisions it spans requests: each question ends one, and the answer starts the next."""

    def __init__(self, live: LiveSession, cursor: str, spent: Usage | None) -> None:
        """`cursor` and `spent` are the session's from before the task was posted."""
        self.live = live
        self.result = asyncio.create_task(live.idle())
        self._cursor = cursor
        self._spent = spent
        self._reported = 0
        self._asking: dict[str, asyncio.Task[None]] = {}

    @property
    def cost_usd(self) -> float | None:
        """Of all its turns and background work. None if a price is unknown."""
        before, now = (each.cost_usd if each else 0.0 for each in (self._spent, self.live.session.usage))
        return None if before is None or now is None else round(now - before, 12)

    async def follow(self, client: ServerSession, *, hand_back: bool) -> list[Question]:
        """Report progress until the end or, with `hand_back`, until there are questions to return."""
        watch = asyncio.create_task(self._watch(client, hand_back))
        try:
            await asyncio.wait([watch, self.result], return_when=asyncio.FIRST_COMPLETED)
            return await watch if watch.done() or self._cursor != self.live.cursor else []
        finally:
            for task in (watch, *self._asking.values()):
                task.cancel()

    async def cancel(self) -> None:
        self.result.cancel()
        await self.live.cancel()
        await self.live.wait()

    async def _watch(self, client: ServerSession, hand_back: bool) -> list[Question]:
        async for cursor, event in self.live.subscribe(self._cursor):
            if text := _progress(event):
                self._reported += 1
                await client.report_progress(self._reported, message=sendable(text))
            self._cursor = cursor
            questions = {each.id: each for each in self.live.questions}
            for closed in self._asking.keys() - questions.keys():
                self._asking.pop(closed).cancel()
            # On any event, since background work may have asked before this call began.
            if questions:
                if hand_back:
                    return list(questions.values())
                for id in questions.keys() - self._asking.keys():
                    self._asking[id] = asyncio.create_task(self._ask(client, questions[id]))
            if self.result.done() and self._cursor == self.live.cursor:
                break
        return []

    async def _ask(self, client: ServerSession, question: Question) -> None:
        result, params = None, form(question)
        if can_elicit(client):
            try:
                result = await client.elicit_form(params.message, params.requested_schema)
            except (MCPError, ValueError) as error:
                if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
                    return  # a client that has gone has not declined
        await answer(self.live, question, result)


def _progress(event: Event) -> str | None:
    if isinstance(event, ToolStarted):
        return f"\n[{event.name}]\n"
    if isinstance(event, Delta) and not event.scope_id:
        return "\n[retrying]\n" if event.chunk.void else event.chunk.text
    return None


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
