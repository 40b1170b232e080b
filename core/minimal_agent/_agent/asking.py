"""Running one task to its end: its session, its deadline, and the messages in its result."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.context.context import Context
from .._engine.loop.options import RunOptions
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.spec import AgentSpec
from .._storage.owners import Owner, owner_name
from .._storage.states import Runs
from .._values.messages import ContentPart, Message, Role
from ..errors import ConfigError, MinimalAgentError
from .history import begin_with, load_messages, portable
from .output import check_output, task_message
from .owners import check_owner
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

Task = str | Sequence[ContentPart] | None


class RunTimeoutError(MinimalAgentError, TimeoutError):
    """A run was cancelled at its `timeout`. Its session keeps what was done, and can go on."""


async def ask(agent: "Agent", prompt: Task, options: RunOptions, arguments: Mapping[str, Any]) -> AskResult:
    """Of the `arguments`, it reads those that are not in the `options`."""
    given, owner, seconds = arguments.get("session"), arguments.get("owner"), arguments.get("timeout")
    check_output(options)
    history = load_messages(arguments.get("history") or ())
    goes_on = prompt is None and (
        given is not None or bool(history and history[-1].role is not Role.ASSISTANT)
    )
    task = None if goes_on else task_message(prompt or "")
    session = context = None
    try:
        async with asyncio.timeout(seconds) as deadline:
            if isinstance(given, Context):
                context = _owned(given, owner)
            else:
                session = await open_session(agent, given, owner)
                context = session.context
            if history:
                await begin_with(context, history)
            if session and task is None and _is_finished(context):
                raise ConfigError(f"Session {session.session_id} has nothing left to do. Give it a task.")
            return await _run(agent.spec.for_context(context), context, options, task)
    except Exception as error:
        session_id = context.scope.session_id if context else given if isinstance(given, str) else None
        if isinstance(error, TimeoutError) and deadline.expired():
            late = RunTimeoutError(f"The run was stopped at its timeout of {seconds:g} s.")
            late.session_id = session_id
            raise late from None
        with suppress(AttributeError):  # a frozen exception takes none
            error.session_id = session_id  # type: ignore[attr-defined]
        raise
    finally:
        if session and session is not given:
            await session.scope.tasks.aclose()
            await session.scope.wiring.aclose()
            session.scope.keep_for_next_open()


async def open_session(agent: "Agent", given: Session | str | None, owner: Owner | None) -> Session:
    """A new one, unless one is given."""
    if given is None:
        return await agent.create_session(owner=owner)
    if isinstance(given, Session):
        return check_owner(given, owner)
    return await agent.load_session(given, owner=owner)


def _owned(context: Context, owner: Owner | None) -> Context:
    if owner is not None and owner_name(owner) != context.session.owner:
        raise ConfigError("This context is not that owner's. Use one of create_session(owner=...).")
    return context


async def _run(spec: AgentSpec, context: Context, options: RunOptions, task: Message | None) -> AskResult:
    log, run = context.scope.log, Run(spec, context, options, task)
    known = len(log.lines)
    result = await run.result()
    # The run may have begun by catching up with runs that another handle made.
    runs = (each for each in reversed(log.records) if each and each.type == Runs.name)
    first_line = max(known, next((each.at for each in runs if each.data.get("id") != run.id), 0))
    live = log.live.copy()
    old = len(live)
    while old and log.index_of[id(live[old - 1])] >= first_line:
        old -= 1
    messages = await portable(live, context.scope)
    return evolve(result, messages=messages, new_messages=messages[old:])


def _is_finished(context: Context) -> bool:
    log = context.scope.log
    return (
        log.state(Runs).last_status == "completed" and bool(log.live) and log.live[-1].role is Role.ASSISTANT
    )
