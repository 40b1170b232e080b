"""`ask(id=...)`: finding the session and the turn of a request that may have been sent before."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from .._engine.loop.requests import Request, RequestKey, Requests
from .._engine.session.scope import Scope
from .._storage.owners import Owner
from .._values.codec import digest, dump
from .._values.messages import Message
from ..errors import ConfigError, SessionBusyError, SessionConfigMismatchError, SessionNotFoundError
from . import opening
from .owners import acting_owner
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

T = TypeVar("T")

MAX_ID_LENGTH = 256
BUSY_SECONDS = 30
"""How long a request or an answer waits for the run that has its session."""
RETRY_SECONDS = 0.05


def checked_id(id: object, task: Message | None) -> str | None:
    if id is None:
        return None
    is_key = isinstance(id, str | int | UUID) and not isinstance(id, bool)
    if not (is_key and str(id).strip() and len(str(id)) <= MAX_ID_LENGTH):
        raise ConfigError(f"id= is an int, a UUID or 1 to {MAX_ID_LENGTH} characters, not {id!r:.80}.")
    if task is None:
        raise ConfigError("id= names a message, so it needs a prompt. Send the same prompt again.")
    return str(id)


async def when_free(attempt: Callable[[], Awaitable[T]], also: tuple[type[Exception], ...] = ()) -> T:
    """Try again while the session is busy, or while it raises one of `also`."""
    passing: tuple[type[Exception], ...] = (SessionBusyError, *also)
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return await attempt()
        except passing:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(RETRY_SECONDS)


async def session_for(agent: "Agent", id: str, owner: Owner | None, adopt: bool) -> Session:
    """The one session of a first message. Its id follows from the message's, so the store makes only one."""
    session_id = "id-" + digest(dump([acting_owner(owner), agent.name, id])).hex()[:32]

    async def load_or_create() -> Session:
        try:
            return await load_for_message(agent, session_id, id, owner, adopt, is_first=True)
        except SessionNotFoundError:
            return await opening.create_for_task(agent, owner, session_id)

    # Another process may be halfway through making it.
    return await when_free(load_or_create, (FileExistsError, SessionNotFoundError))


async def load_for_message(
    agent: "Agent", session_id: str, id: str, owner: Owner | None, adopt: bool, *, is_first: bool = False
) -> Session:
    """After a change of model, a message that was sent before still gets its result, or goes on."""
    try:
        return await agent.load_session(session_id, adopt=adopt, owner=owner)
    except SessionConfigMismatchError as error:
        mismatch = error
    session = await opening.load_under_own_model(agent, session_id, owner)
    requests = session.scope.log.state(Requests)
    request = requests.by_id.get(id)
    if request is None and not is_first:
        await session.aclose()
        raise mismatch
    if not (request and requests.was_taken(request) and requests.is_settled(request)):
        await opening.adopt_model(agent, session)
    return session


async def load_for_answer(
    agent: "Agent", session_id: str, question_id: str, keywords: Mapping[str, Any]
) -> Session:
    """The same for an answer. The session takes the agent's model only if its turn may go on."""
    owner = keywords.get("owner")
    try:
        return await agent.load_session(session_id, adopt=keywords.get("adopt", False), owner=owner)
    except SessionConfigMismatchError:
        pass
    session = await opening.load_under_own_model(agent, session_id, owner)
    answered = session.scope.log.state(Requests).answered.get(question_id)
    waits = (*session.questions.open, *session.questions.fresh_answers)
    if any(each.id == question_id for each in waits) or (answered and answered[0].end is None):
        await opening.adopt_model(agent, session)
    return session


def find_request(scope: Scope, id: str, task: Message) -> tuple[RequestKey, Request | None]:
    """Its key, and the request if the session has taken its message already."""
    key = RequestKey(id, digest(dump(scope.view.redact(task.text))).hex()[:16])
    requests = scope.log.state(Requests)
    request = requests.by_id.get(id)
    if request is None or not requests.was_taken(request):
        return key, None
    if request.key != key:
        raise ConfigError(f"The id {id!r} was used for another prompt. Give each message an id of its own.")
    return key, request
