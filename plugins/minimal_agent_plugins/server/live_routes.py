"""Talking to a session. A turn goes on whether or not anyone listens."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Request, Response
from pydantic import Field, StrictBool

from minimal_agent import LiveSession
from minimal_agent.cli import run_slash, slash_commands
from minimal_agent.llm import Effort
from minimal_agent.plugins import off_loop

from .api import JSON, MAX_FILES, MAX_TEXT, Attachment, Body, Live, event_stream, message_content
from .live.api import answer_for_client
from .turn_events import turn_events, turn_over

router = APIRouter(prefix="/api/sessions/{session_id}")


class Chat(Body):
    message: str = Field(max_length=MAX_TEXT)
    attachments: list[Attachment] | None = Field(None, max_length=MAX_FILES)
    reasoning: bool = True
    effort: Effort | None = None
    id: str | None = Field(None, pattern=r"^[\w-]{1,64}$", description="Sending one id twice posts once")

    async def post(self, live: LiveSession, wake: bool = True) -> str:
        attachments = self.attachments
        parts = await off_loop(lambda: [each.part() for each in attachments]) if attachments else []
        options = self.model_dump(include={"reasoning", "effort"}, exclude_defaults=True)
        about = {"options": options} if options else None
        return await live.post(message_content(self.message, parts), wake=wake, id=self.id, about=about)


class Post(Chat):
    wake: bool = True


class Reply(Body):
    text: Annotated[str, Field(max_length=100_000)] | StrictBool | None
    reason: str = Field("", max_length=100_000, description="For the model to read")
    arguments: dict[str, Any] | None = Field(None, description="In place of the call's own of these names")


class Retry(Body):
    stop: bool = Field(False, description="Stop the running turn first")


class Command(Body):
    line: str = Field(max_length=100_000)


@router.post("/chat")
async def chat(live: Live, body: Chat) -> Response:
    """Post a message, and stream the turn that takes it."""
    inbox, cursor = live.session.inbox, live.cursor
    if body.id and inbox.was_posted(body.id) and all(item.id != body.id for item in inbox.waiting):
        # A retry has missed its turn's start, or all of it.
        running = any(item.id == body.id for item in inbox.current)
        events = turn_events(live, None, body.id) if running else turn_over()
    else:
        events = turn_events(live, cursor, await body.post(live))
    return event_stream(events, at_shutdown=("done", {"usage": None, "status": "interrupted"}))


@router.get("/stream")
async def stream(
    live: Live, last_event_id: Annotated[str | None, Header()] = None, cursor: str | None = None
) -> Response:
    """Every event, after a snapshot unless `Last-Event-ID` can be honoured."""
    await live.refresh()

    async def events() -> AsyncIterator[tuple[str, str, Any]]:
        async for at, event in live.subscribe(last_event_id or cursor):
            about = {"scope_id": event.scope_id, "run_id": event.run_id, "call_id": event.call_id}
            yield at, event.type, about | event.payload()

    return event_stream(events())


@router.get("/queue")
async def queue(live: Live) -> JSON:
    return JSON({"queue": live.session.inbox.waiting, "cursor": live.cursor, "busy": live.busy})


@router.post("/queue", status_code=202)
async def post(live: Live, body: Post) -> JSON:
    return JSON({"id": await body.post(live, body.wake)}, 202)


@router.delete("/queue/{message_id}")
async def cancel_message(live: Live, message_id: str) -> JSON:
    return JSON({"cancelled": await live.cancel_message(message_id)})


@router.post("/cancel")
async def cancel(live: Live) -> JSON:
    return JSON({"cancelled": await live.cancel()})


@router.post("/retry", status_code=202)
async def retry(live: Live, body: Retry | None = None) -> JSON:
    """Go on with the turn that failed. No message is added, and no tool runs twice."""
    if not await live.retry(stop=bool(body and body.stop)):
        raise HTTPException(409, "There is no failed turn to try again.")
    return JSON({"retried": True}, 202)


@router.get("/questions")
async def questions(live: Live) -> JSON:
    await live.refresh()
    await live.settled()
    return JSON({"questions": live.questions})


@router.post("/questions/{question_id}")
async def answer(live: Live, question_id: str, body: Reply) -> JSON:
    if not await answer_for_client(
        live, question_id, body.text, reason=body.reason, arguments=body.arguments
    ):
        raise HTTPException(409, "That question is not open. It may have been answered already.")
    return JSON({"answered": True})


@router.get("/commands")
async def commands(live: Live, request: Request) -> JSON:
    found = await slash_commands(request.app.state.commands, live)
    listed = [{"name": name, "usage": each.usage, "help": each.help} for name, each in found.items()]
    return JSON({"commands": listed})


@router.post("/commands")
async def command(live: Live, body: Command, request: Request) -> JSON:
    return JSON(await run_slash(request.app.state.commands, live, body.line))
