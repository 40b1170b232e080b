"""`ask(id=...)`: finding the session and the turn of a request that may have been sent before."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar
from uuid import UUID

from .._engine.loop.requests import Request, RequestKey, Requests
from .._engine.session.scope import Scope
from .._storage.owners import Owner
from .._values.codec import digest, dump
from .._values.messages import Message
from ..errors import ConfigError, SessionBusyError, SessionNotFoundError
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


async def session_for(agent: "Agent", id: str, owner: Owner | None) -> Session:
    """The one session of a first message. Its id follows from the message's, so the store makes only one."""
    session_id = "id-" + digest(dump([acting_owner(owner), agent.name, id])).hex()[:32]

    async def load_or_create() -> Session:
        try:
            return await agent.load_session(session_id, owner=owner)
        except SessionNotFoundError:
            return await opening.create_for_task(agent, owner, session_id)

    # Another process may be halfway through making it.
    return await when_free(load_or_create, (FileExistsError, SessionNotFoundError))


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
