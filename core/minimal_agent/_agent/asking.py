"""Running one task to its end: its session, its deadline, and the messages in its result."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.context.context import Context
from .._engine.loop.options import RunOptions
from .._engine.loop.requests import Request, Requests, kept_result, reopen_failed_turn
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.session.scope import Scope
from .._engine.spec import AgentSpec
from .._engine.tools.outcomes import calls_between
from .._storage.owners import Owner, owner_name
from .._storage.states import Runs
from .._values.messages import Message, Role
from .._values.replies import Usage
from ..errors import ConfigError, InvalidInputError, MinimalAgentError
from . import opening
from .arguments import Task
from .history import begin_with, load_messages, portable
from .output import check_output, task_message
from .owners import check_owner
from .repeats import checked_id, find_request, load_for_message, session_for, validate_again, when_free
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

STOPPED_SHORT = ("truncated", "max_turns", "limit")
TRY_AGAIN = "You were stopped before you finished. Finish the task, and give your whole answer."


class RunTimeoutError(MinimalAgentError, TimeoutError):
    """A run was cancelled at its `timeout`. Its session keeps what was done, and can go on."""


async def ask(agent: "Agent", prompt: Task, options: RunOptions, arguments: Mapping[str, Any]) -> AskResult:
    """Of the `arguments`, it reads those that are not in the `options`."""
    given, owner, seconds = arguments.get("session"), arguments.get("owner"), arguments.get("timeout")
    adopt, deadline = arguments.get("adopt", False), asyncio.timeout(seconds)
    session = context = None
    runs: list[Run] = []
    try:
        check_output(options)
        history = load_messages(arguments.get("history") or ())
        goes_on = prompt is None and (
            given is not None or bool(history and history[-1].role is not Role.ASSISTANT)
        )
        task = None if goes_on else task_message(prompt or "")
        key = checked_id(arguments.get("id"), task)
        async with deadline:
            if isinstance(given, Context):
                context = _owned(given, owner)
            else:
                session = await _session(agent, given, owner, key, adopt)
                context = session.context
            spec = agent.spec.for_context(context)
            if key and task:
                return await when_free(
                    partial(_run_once, spec, context, options, task, key, history, adopt, runs)
                )
            if history:
                await begin_with(context, history)
            if session and task is None and _is_finished(context):
                raise InvalidInputError(
                    f"Session {session.session_id} has nothing left to do. Give it a task."
                )
            return await _run(spec, context, options, task, runs)
    except Exception as error:
        session_id = context.scope.session_id if context else given if isinstance(given, str) else None
        usage = (runs[-1].usage if runs else None) or Usage(cost_usd=0.0)
        if isinstance(error, TimeoutError) and deadline.expired():
            late = RunTimeoutError(f"The run was stopped at its timeout of {seconds:g} s.")
            late.session_id, late.usage = session_id, usage
            raise late from None
        with suppress(AttributeError):  # a frozen exception takes none
            error.session_id, error.usage = session_id, usage  # type: ignore[attr-defined]
        raise
    finally:
        if session and session is not given:
            await session.scope.tasks.aclose()
            await session.scope.wiring.aclose()
            session.scope.keep_for_next_open()


async def _session(
    agent: "Agent", given: Session | str | None, owner: Owner | None, key: str | None, adopt: bool
) -> Session:
    if isinstance(given, str) and key:
        return await load_for_message(agent, given, key, owner, adopt)
    if isinstance(given, str):
        return await agent.load_session(given, adopt=adopt, owner=owner)
    if given is not None:
        return await open_session(agent, given, owner)
    return await session_for(agent, key, owner, adopt) if key else await opening.create_for_task(agent, owner)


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


async def _run_once(
    spec: AgentSpec,
    context: Context,
    options: RunOptions,
    task: Message,
    id: str,
    history: Sequence[Message],
    adopt: bool,
    runs: list[Run],
) -> AskResult:
    """Run a request, go on with it, or give its result, by how far it has come."""
    scope = context.scope
    async with scope.held():
        key, request = find_request(spec, scope, id, task, history, adopt)
        options = evolve(options, request=key)
        if request is None:
            # A first try may have stored the history, and failed before its message.
            if history and len(history) != len(scope.log.live):
                await begin_with(context, history)
            return await _run(spec, context, options, task, runs)
        # A sub-agent is asked again only after a crash, which must not lift its limits.
        if scope.log.state(Requests).is_settled(request) or (scope.parent and request.end is not None):
            return await repeated(spec, scope, request, options)
        if scope.log.state(Runs).last_status in STOPPED_SHORT and scope.log.live[-1].role is Role.ASSISTANT:
            # Or the model would write only the rest of its reply, if its provider took the request at all.
            context.add(Message(role=Role.USER, content=TRY_AGAIN))
        reopen_failed_turn(scope, request)
        runs.append(Run(spec, context, options))
        return await _with_messages(await runs[-1].result(), scope, request.start)


async def repeated(spec: AgentSpec, scope: Scope, request: Request, options: RunOptions) -> AskResult:
    """The result of a request that has ended."""
    result = kept_result(scope, request, options.output)
    await validate_again(spec, scope, result, options)
    if options.reader and options.output in (None, str):
        options.reader.put(Message(role=Role.ASSISTANT, content=result.text))
    return await _with_messages(result, scope, request.start, request.end)


async def _run(
    spec: AgentSpec, context: Context, options: RunOptions, task: Message | None, runs: list[Run]
) -> AskResult:
    """The run is added to `runs`, so that the caller has its usage if it raises."""
    log, run = context.scope.log, Run(spec, context, options, task)
    runs.append(run)
    known = len(log.lines)
    result = await run.result()
    # The run may have begun by catching up with runs that another handle made.
    records = (each for each in reversed(log.records) if each and each.type == Runs.name)
    first_line = max(known, next((each.at for each in records if each.data.get("id") != run.id), 0))
    return await _with_messages(result, context.scope, first_line)


async def _with_messages(
    result: AskResult, scope: Scope, first_line: int, end: int | None = None
) -> AskResult:
    """With the conversation up to the line `end`. What it has from `first_line` on is new."""
    log = scope.log
    live = log.live.copy() if end is None else [each for each in log.live if log.index_of[id(each)] < end]
    old = len(live)
    while old and log.index_of[id(live[old - 1])] >= first_line:
        old -= 1
    messages = await portable(live, scope)
    read_calls = calls_between(log, first_line, end)
    return evolve(result, messages=messages, new_messages=messages[old:], read_calls=read_calls)


def _is_finished(context: Context) -> bool:
    log = context.scope.log
    return (
        log.state(Runs).last_status == "completed" and bool(log.live) and log.live[-1].role is Role.ASSISTANT
    )
