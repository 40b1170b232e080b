"""A run follows its session until that is idle or asks something."""

import asyncio
import json
from collections.abc import AsyncIterator

from ag_ui import core
from sse_starlette import EventSourceResponse

from minimal_agent import MinimalAgentError
from minimal_agent.bus import Delta, Event, MessageAdded, RunEnded
from minimal_agent.live import Snapshot, TurnFailed
from minimal_agent.session import Question
from minimal_agent_plugins.server.api import catch_up
from minimal_agent_plugins.server.live.api import OwnerHost, SessionDriver

from .input import Input
from .replies import Events, Replies

SEND_SECONDS = 30


class Run:
    def __init__(self, host: OwnerHost, session_id: str, given: Input) -> None:
        self._host = host
        self._session_id = session_id
        self._given = given
        self._replies = Replies(given.run.messages)
        self._following: SessionDriver | None = None
        self._seen = 0
        self._status, self._reason = "completed", ""

    def response(self) -> EventSourceResponse:
        # ASCII, so that a lone surrogate survives.
        data = (
            json.dumps(each.model_dump(by_alias=True, exclude_none=True)) async for each in self._events()
        )
        return EventSourceResponse(
            data,
            headers={"x-session-id": self._session_id},
            sep="\n",
            send_timeout=SEND_SECONDS,
            client_close_handler_callable=self._abort,
        )

    async def _abort(self, _: object) -> None:
        """Hanging up is how this protocol's clients cancel."""
        if self._following:
            await asyncio.shield(self._following.cancel())

    async def _events(self) -> AsyncIterator[core.BaseEvent]:
        run = self._given.run
        yield core.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id)
        questions: list[Question] = []
        try:
            async with self._host.using(self._session_id) as live:
                async for event in self._follow(live):
                    yield event
                questions, self._following = _open(live), None
                await self._host.flush(self._session_id)
        except MinimalAgentError as error:
            self._following, self._status, self._reason = None, "error", str(error)
        for event in self._replies.void():
            yield event
        outcome: core.RunFinishedOutcome
        if questions:
            outcome = core.RunFinishedInterruptOutcome(interrupts=[_interrupt(each) for each in questions])
        elif self._status == "cancelled":
            outcome = core.RunFinishedCancelledOutcome()
        elif self._status == "completed":
            outcome = core.RunFinishedSuccessOutcome()
        else:
            yield core.RunErrorEvent(message=self._reason or self._status, code=self._status)
            return
        yield core.RunFinishedEvent(thread_id=run.thread_id, run_id=run.run_id, outcome=outcome)

    async def _follow(self, live: SessionDriver) -> AsyncIterator[core.BaseEvent]:
        await catch_up(live)
        cursor, before = live.cursor, live.snapshot().messages
        self._seen = len(before)
        await self._given.answer(live)
        if not _open(live):
            self._following = live
            await self._given.post(live)
        for each in self._replies.missed(before):
            yield each
        if cursor == live.cursor and (_open(live) or not live.busy):
            return
        async for at, event in live.subscribe(cursor):
            for each in () if event.scope_id else self._translate(event):
                yield each
            if at == live.cursor and (_open(live) or not live.busy):
                return

    def _translate(self, event: Event) -> Events:
        if isinstance(event, Delta):
            if event.chunk.void:
                yield from self._replies.void()
            yield from self._replies.delta(event.chunk.reasoning, event.chunk.text)
        elif isinstance(event, MessageAdded):
            self._seen += 1
            yield from self._replies.message(event.message)
        elif isinstance(event, Snapshot):
            yield from self._replies.void()
            for message in event.messages[self._seen :]:
                yield from self._replies.message(message)
            self._seen = len(event.messages)
            yield from self._replies.delta(event.partial_reasoning, event.partial_text)
        elif isinstance(event, RunEnded):
            self._status, self._reason = event.status, event.reason or ""
        elif isinstance(event, TurnFailed):
            self._status, self._reason = "error", event.error


def _open(live: SessionDriver) -> list[Question]:
    return [each for each in live.questions if not live.session.questions.answered(each.id)]


def _interrupt(question: Question) -> core.Interrupt:
    choices = {"examples" if question.other else "enum": list(question.choices)} if question.choices else {}
    call_id = None if question.agent_id else question.tool_call_id  # a sub-agent's calls are not shown
    reasons = {"question": "input_required", "permission": "tool_call" if call_id else "confirmation"}
    return core.Interrupt(
        id=question.id,
        reason=reasons.get(question.kind, "confirmation"),
        message=question.text,
        tool_call_id=call_id,
        response_schema={"type": "string", **choices},
    )
