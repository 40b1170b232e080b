"""`ask(id=...)`: finding the session and the turn of a request that may have been sent before."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from .._engine.loop.answers import validated, validators_of
from .._engine.loop.ending import Retry
from .._engine.loop.options import RunOptions
from .._engine.loop.requests import Request, RequestKey, Requests
from .._engine.loop.result import AskResult
from .._engine.loop.terms import type_name
from .._engine.session.scope import Scope
from .._engine.spec import AgentSpec
from .._model.chooser import chooser
from .._storage.owners import Owner
from .._values.codec import digest, dump
from .._values.messages import Message, TextPart
from .._values.model_errors import OutputValidationError
from ..errors import (
    InvalidInputError,
    SessionBusyError,
    SessionConfigMismatchError,
    SessionNotFoundError,
    StoredOutputError,
)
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
        raise InvalidInputError(f"id= is an int, a UUID or 1 to {MAX_ID_LENGTH} characters, not {id!r:.80}.")
    if task is None:
        raise InvalidInputError("id= names a message, so it needs a prompt. Send the same prompt again.")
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


def find_request(
    spec: AgentSpec, scope: Scope, id: str, task: Message, history: Sequence[Message], adopt: bool
) -> tuple[RequestKey, Request | None]:
    """Its key, and the request if the session has taken its message already."""
    key = RequestKey(id, _digest_of(scope, [task]), _agent_digest(spec), _digest_of(scope, history))
    requests = scope.log.state(Requests)
    request = requests.by_id.get(id)
    if request is None or not requests.was_taken(request):
        return key, None
    if request.key.digest != key.digest:
        raise InvalidInputError(
            f"The id {id!r} was used for another prompt. Give each message an id of its own."
        )
    if history and request.key.history != key.history:
        raise InvalidInputError(
            f"The id {id!r} was used after another history. Give each message an id of its own, "
            "and send a repeat with the history that the first try had."
        )
    if request.key.agent not in ("", key.agent) and not (adopt or scope.parent):
        raise SessionConfigMismatchError(
            f"The id {id!r} was used by an agent with another prompt or name, so nothing was run. If that is "
            "a different agent, give this one a name= or ids of its own. If it is this agent, reworded, pass "
            "adopt=True to get its result or go on with its work."
        )
    return key, request


def _digest_of(scope: Scope, messages: Sequence[Message]) -> str:
    """Of their text and their media."""
    said: list[object] = []
    for message in messages:
        said.append(scope.view.redact(message.text))
        if isinstance(message.content, list):
            said += [
                part.model_dump(mode="json") for part in message.content if not isinstance(part, TextPart)
            ]
    return digest(b"".join(map(dump, said))).hex()[:16] if said else ""


def _agent_digest(spec: AgentSpec) -> str:
    """A name stands for an agent however it is reworded. With none, only its prompt tells it from others."""
    prompt = spec.prompt if spec.name == "default" else None
    parts: list[object] = [spec.name, prompt]
    if callable(prompt):
        # What it returns may differ in each run, so it is known by its name and the texts that it holds.
        parts.append(getattr(prompt, "__qualname__", None) or type_name(prompt))
    if inspect.isfunction(prompt):
        parts += [*prompt.__code__.co_consts, *inspect.getclosurevars(prompt).nonlocals.values()]
    return digest(dump([each for each in parts if isinstance(each, str)])).hex()[:16]


async def validate_again(spec: AgentSpec, scope: Scope, result: AskResult, options: RunOptions) -> None:
    """Raise if a validator now refuses a stored result. A sub-agent's was checked within this same turn."""
    if result.status != "completed" or not validators_of(options) or scope.parent:
        return
    kind = None if options.output in (None, str) else chooser().output_type(options.output)
    # As the model gave it, since a validator that changes an answer may not accept its own result.
    answer = result.text if isinstance(result.output, str) and not kind else deepcopy(result.output)
    if kind:
        with suppress(OutputValidationError):  # a tool's `Finish` gave the value
            answer = kind.parse(result.text)
    if not scope.run:
        scope.wire(spec)
    try:
        await validated(answer, kind, scope, options)
    except Retry as refusal:
        raise StoredOutputError(
            f"This call has run before, and a validator refuses the result stored in session "
            f"{scope.session_id}: {refusal} Use a new id to run it again."
        ) from None
