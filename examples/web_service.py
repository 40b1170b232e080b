"""A wallet's assistant for many users, with routes and a login of your own. Staff approve large payments.

    uvicorn --app-dir examples web_service:app
    curl localhost:8000/messages -H "Authorization: Bearer ada-key" \\
        --json '{"id": "1", "text": "Pay Bo 250."}'

The accounts and the keys stand in for your database and your login.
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
    InvalidInputError,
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
STAFF = {"staff-key": "staff-1"}


def prompt(account: Inject[Account]) -> str:
    return f"You look after the wallet of {account.id}."


def affordable(amount: int, account: Inject[Account]) -> None:
    if amount > account.balance:
        raise Retry(f"The wallet holds only {account.balance}.")


@tool(
    validate=affordable,
    needs_permission=lambda amount: amount > 100,
    permission_description=lambda payee, amount: f"Pay {amount} to {payee}",
    runs_to_end=True,
)
async def pay(payee: str, amount: PositiveInt, account: Inject[Account]) -> str:
    """Pay someone from the wallet."""
    affordable(amount, account)  # another chat may have spent it just now
    account.balance -= amount
    return f"Paid {payee}. {account.balance} is left."


agent = Agent("openai:gpt-6-luna", [pay], prompt=prompt, config={"budget": {"owner_daily_tokens": 200_000}})


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)
Login = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


def signed_in(login: Login) -> Account:
    if login.credentials not in ACCOUNTS:
        raise HTTPException(401)
    return ACCOUNTS[login.credentials]


def on_staff(login: Login) -> str:
    if login.credentials not in STAFF:
        raise HTTPException(403)
    return STAFF[login.credentials]


SignedIn = Annotated[Account, Depends(signed_in)]
Staff = Annotated[str, Depends(on_staff)]


@app.exception_handler(InvalidInputError)
async def bad_request(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400)


@app.exception_handler(SessionNotFoundError)
async def not_found(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "There is no such chat."}, 404)


@app.exception_handler(SessionBusyError)
@app.exception_handler(QuestionNotOpenError)
async def conflict(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "The chat is busy, or the question has another answer."}, 409)


def summary(result: AskResult[str]) -> dict[str, Any]:
    return {"chat": result.session_id, "status": result.status, "text": result.text}


async def json_lines(events: AsyncGenerator[StreamEvent[str], None]) -> AsyncIterator[str]:
    async with aclosing(events):  # the run stops when the client leaves, once a payment has ended
        try:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield json.dumps({"delta": event.text}) + "\n"
                elif isinstance(event, Discarded):
                    yield json.dumps({"discard": True}) + "\n"
                elif isinstance(event, AskResult):
                    yield json.dumps(summary(event)) + "\n"
        except MinimalAgentError as error:  # such as SessionWaitingError; the HTTP status has been sent
            yield json.dumps({"status": "error", "error": type(error).__name__}) + "\n"


class NewMessage(BaseModel):
    id: str = Field(min_length=1, max_length=100)
    """The client's own. A message that is sent again with it does nothing twice."""
    text: str = Field(min_length=1)
    chat: str | None = None


@app.post("/messages")
async def send(message: NewMessage, account: SignedIn) -> StreamingResponse:
    """Stream the reply, in a new chat unless one is named. The last line says how the run ended."""
    if message.chat is not None:
        await agent.load_session(message.chat, owner=account.id)  # a 404, before the stream starts
    events = agent.stream(
        message.text,
        id=message.id,
        session=message.chat,
        owner=account.id,
        services={Account: account},
        defer=True,
    )
    return StreamingResponse(json_lines(events), media_type="application/jsonl")


@app.get("/approvals")
def approvals(staff: Staff) -> list[dict[str, Any]]:
    """What waits for staff, in every user's chats."""
    return [
        {"url": f"/approvals/{chat.owner}/{chat.session_id}/{question['id']}", "text": question["text"]}
        for chat in agent.session_manager.list_sessions(status="waiting")
        for question in chat.questions
    ]


@app.get("/stopped")
def stopped(staff: Staff) -> list[dict[str, Any]]:
    """Chats whose turn stopped short, perhaps after an approval. The same decision again finishes it."""
    found = agent.session_manager.list_sessions(status=["interrupted", "error", "cancelled"], limit=100)
    return [{"owner": chat.owner, "chat": chat.session_id, "status": chat.status} for chat in found]


class Decision(BaseModel):
    answer: Literal["yes", "no"]
    reason: str = ""


@app.post("/approvals/{owner}/{chat}/{question}")
async def decide(owner: str, chat: str, question: str, decision: Decision, staff: Staff) -> dict[str, Any]:
    """Approve or refuse a payment, in any process that shares the store. It is safe to send again."""
    account = next((each for each in ACCOUNTS.values() if each.id == owner), None)
    if account is None:
        raise HTTPException(404)
    result = await agent.answer(
        chat,
        question,
        decision.answer,
        reason=decision.reason,
        by=staff,
        owner=owner,
        services={Account: account},
    )
    calls = [
        {"tool": each.name, "arguments": each.arguments, "outcome": each.outcome}
        for each in result.tool_calls
    ]
    return summary(result) | {"calls": calls}


@app.get("/chats")
async def chats(account: SignedIn) -> list[dict[str, Any]]:
    """The user's chats, the latest first."""
    sessions = await agent.list_sessions(owner=account.id)
    return [{"chat": each.session_id, "title": each.title} for each in sessions]


@app.delete("/chats", status_code=204)
async def forget(account: SignedIn) -> None:
    """Remove all that the agent has stored of the user."""
    await agent.forget(account.id)
