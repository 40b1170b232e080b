"""A wallet's assistant for many users, behind routes and a login of your own.

    uvicorn --app-dir examples web_service:app
    curl localhost:8000/messages -H "Authorization: Bearer ada-key" --json '{"text": "Pay Bo 250."}'

The two accounts and their keys stand in for your database and your login.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field, PositiveInt

from minimal_agent import (
    Agent,
    AskResult,
    Discarded,
    Inject,
    MinimalAgentError,
    QuestionNotOpenError,
    Retry,
    SessionBusyError,
    SessionNotFoundError,
    StreamEvent,
    TextDelta,
    tool,
)


@dataclass
class Account:
    id: str
    balance: int


ACCOUNTS = {"ada-key": Account("ada", 500), "bo-key": Account("bo", 40)}


def prompt(account: Inject[Account]) -> str:
    return f"You look after the wallet of {account.id}."


@tool(needs_permission=lambda amount: amount > 100)
async def pay(payee: str, amount: PositiveInt, account: Inject[Account]) -> str:
    """Pay someone from the wallet."""
    if amount > account.balance:
        raise Retry(f"The wallet holds only {account.balance}.")
    account.balance -= amount
    return f"Paid {payee}. {account.balance} is left."


agent = Agent("openai:gpt-6-luna", [pay], prompt=prompt, config={"budget": {"owner_daily_tokens": 200_000}})


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)


def signed_in(login: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Account:
    if login.credentials not in ACCOUNTS:
        raise HTTPException(401)
    return ACCOUNTS[login.credentials]


SignedIn = Annotated[Account, Depends(signed_in)]


@app.exception_handler(SessionNotFoundError)
async def not_found(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "There is no such chat."}, 404)


@app.exception_handler(SessionBusyError)
@app.exception_handler(QuestionNotOpenError)
async def conflict(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "The chat is busy, or the question is no longer open."}, 409)


def summary(result: AskResult[str]) -> dict[str, Any]:
    questions = [{"id": each.id, "tool": each.tool, "arguments": each.arguments} for each in result.questions]
    return {"chat": result.session_id, "status": result.status, "text": result.text, "questions": questions}


async def json_lines(events: AsyncGenerator[StreamEvent[str], None]) -> AsyncIterator[str]:
    async with aclosing(events):  # the run stops when the client leaves
        try:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield json.dumps({"delta": event.text}) + "\n"
                elif isinstance(event, Discarded):
                    yield json.dumps({"discard": True}) + "\n"
                elif isinstance(event, AskResult):
                    yield json.dumps(summary(event)) + "\n"
        except MinimalAgentError as error:  # the HTTP status has been sent by now
            yield json.dumps({"status": "error", "error": type(error).__name__}) + "\n"


class NewMessage(BaseModel):
    text: str = Field(min_length=1)
    chat: str | None = None


@app.post("/messages")
async def send(message: NewMessage, account: SignedIn) -> StreamingResponse:
    """Stream the reply, in a new chat unless one is named. The last line says how the run ended."""
    if message.chat is not None:
        await agent.load_session(message.chat, owner=account.id)  # a 404, before the stream starts
    events = agent.stream(
        message.text, session=message.chat, owner=account.id, services={Account: account}, defer=True
    )
    return StreamingResponse(json_lines(events), media_type="application/jsonl")


class Decision(BaseModel):
    answer: Literal["yes", "no"]
    reason: str = ""


@app.post("/chats/{chat}/questions/{question}")
async def decide(chat: str, question: str, decision: Decision, account: SignedIn) -> dict[str, Any]:
    """Confirm or refuse a payment. Any process that shares the sessions' store can take this request."""
    result = await agent.answer(
        chat, question, decision.answer, reason=decision.reason, owner=account.id, services={Account: account}
    )
    return summary(result)


@app.get("/chats")
async def chats(account: SignedIn) -> list[dict[str, Any]]:
    """The user's chats, the latest first."""
    sessions = await agent.list_sessions(owner=account.id)
    return [{"chat": each.session_id, "title": each.title} for each in sessions]


@app.delete("/chats", status_code=204)
async def forget(account: SignedIn) -> None:
    """Remove all that the agent has stored of the user."""
    await agent.forget(account.id)
