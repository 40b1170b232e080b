"""A worker's activities. Any attempt at a turn, on any worker, goes on from the journal."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from minimal_agent import Agent, MinimalAgentError, SessionBusyError, SessionHaltedError
from minimal_agent.errors import UnavailableError, describe_error
from minimal_agent.session import ANY_OWNER, SessionNotFoundError
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.hooks.triggers.api import Schedule, fire
from minimal_agent_plugins.server.live.api import Host, SessionDriver

from ..relay.exchange import RelayState
from ..relay.relay import Relay
from ..relay.values import Mail, Requirements, Status, is_paused
from ..temporal.cron import is_due
from ..temporal.values import NextTurn, SessionRef
from ..temporal.workflow import FIRE, TURN
from .drain import Drain
from .publisher import Publisher, SupersededError
from .session_worker import SessionWorker

LEASE_SECONDS = 2
PAUSED_SECONDS = 5
ATTEND_SECONDS = 2
TELL_AT_ATTEMPT = 4
"""Until then a refusal stays between the workers, since another may fit."""
_PASSING = (UnavailableError, SessionBusyError, SessionHaltedError, SupersededError)


class Activities:
    def __init__(self, host: Host, relay: Relay, drain: Drain) -> None:
        self._host = host
        self._database = relay.database
        self._exchange = relay.exchange
        self._listener = relay.listener
        self._drain = drain

    @activity.defn(name=FIRE)
    async def fire_job(self, job: dict[str, str], due: float) -> None:
        if is_due(Schedule(job["line"], ZoneInfo(job["zone"])), due):
            await fire(self._host, job["agent"], job["identity"], due)

    @activity.defn(name=TURN)
    async def turn(self, ref: SessionRef) -> NextTurn:
        info = activity.info()
        assert info.heartbeat_timeout
        attempt, pulse = info.current_attempt_scheduled_time, info.heartbeat_timeout.total_seconds() / 5
        beating = asyncio.create_task(_beat(pulse))
        try:
            with suppress(SessionNotFoundError):
                return await self._turn(ref, attempt, min(pulse, ATTEND_SECONDS))
            if await self._exchange.identity() != ref.database:
                raise MismatchError("its fleet.postgres is another database than the server's.")
            return NextTurn()  # it was deleted
        except asyncio.CancelledError:
            raise _failure(SupersededError(ref), "It was cancelled.") from None
        except Exception as error:
            known, passing = isinstance(error, MinimalAgentError), isinstance(error, _PASSING)
            cause = str(error) if known else describe_error(error)
            why = cause if passing else f"A worker refused session {ref.id}: {cause}"
            log.warning("%s", why, exc_info=not known)
            if (not passing or isinstance(error, SessionHaltedError)) and info.attempt >= TELL_AT_ATTEMPT:
                refusal = f"{why} Its messages wait for one that can run it."
                with suppress(UnavailableError):
                    await self._exchange.refuse(ref, attempt, refusal)
            # Any other error may quote the conversation, which Temporal is never given.
            told = why if passing or isinstance(error, MismatchError) else "See the worker's log."
            raise _failure(error, told) from None
        finally:
            beating.cancel()

    async def _turn(self, ref: SessionRef, attempt: datetime, pulse: float) -> NextTurn:
        now = await self._exchange.read(ref, {})
        # After an outage, Temporal presumes dead a worker that is still at the turn.
        while now.running and await self._exchange.attended(ref, 2.5 * pulse):
            await asyncio.sleep(pulse / 4)
            now = await self._exchange.read(ref, {})
        if now.needs is None or not _has_work(now):
            return _next(now.status, now.mail)
        agent = self._agent_for(now.needs)
        taken_over = await self._exchange.claim(ref, attempt)
        if taken_over is None:
            raise SupersededError(ref)
        attending = asyncio.create_task(self._attend(ref, attempt, pulse))
        try:
            return await _outlast_timeouts(self._work(ref, attempt, agent, now, taken_over))
        finally:
            attending.cancel()

    async def _attend(self, ref: SessionRef, attempt: datetime, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            with suppress(UnavailableError):
                await self._exchange.attend(ref, attempt)

    async def _work(
        self, ref: SessionRef, attempt: datetime, agent: Agent, now: RelayState, taken_over: bool
    ) -> NextTurn:
        async def fetch(known: dict[str, Mail]) -> dict[str, Mail]:
            nonlocal now
            if not (now := await self._exchange.read(ref, known, attempt=attempt)).claimed:
                raise SupersededError(ref)
            return now.mail

        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(await agent.resume_session(ref.id, owner=ANY_OWNER))
            deadline = time.monotonic() + LEASE_SECONDS
            while True:
                try:
                    await stack.enter_async_context(session.held())
                    break
                except SessionBusyError:  # a front end holds it for a moment as it opens it
                    if time.monotonic() > deadline:
                        raise
                    await asyncio.sleep(0.02)
            mail, before = await fetch(now.mail), now
            live = await agent.attach(session, resume=False)
            assert isinstance(live, SessionDriver)
            live.host = self._host
            publisher = Publisher(self._database, ref, attempt, before, taken_over or before.status.cut)
            session_worker = SessionWorker(live, before.status, not taken_over, publisher, self._drain)
            stack.enter_context(self._listener.watching(f"mail {ref.key}", session_worker.mail_came))
            status = await session_worker.work(mail, fetch)
            await publisher.publish(session, status, running=False)
        return _next(status, now.mail)

    def _agent_for(self, needs: Requirements) -> Agent:
        agents = self._host.agents
        if needs.agent not in agents:
            raise MismatchError(f"it has no agent {needs.agent!r}, only {', '.join(map(repr, agents))}.")
        if problems := needs.lacking_in(Requirements.of(needs.agent, agents[needs.agent])):
            raise MismatchError(f"{'; '.join(problems)}.")
        return agents[needs.agent]


class MismatchError(MinimalAgentError):
    """The worker is not set up as the session's front end is."""


async def _outlast_timeouts(work: Coroutine[Any, Any, NextTurn]) -> NextTurn:
    """The SDK cancels an activity whose heartbeats do not get through, which would kill a running tool.

    That may be Temporal's own outage. If another worker has the turn, PostgreSQL says so.
    """
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if not (why and (why.timed_out or why.not_found)):
                task.cancel()
    return task.result()


def _failure(error: Exception, text: str) -> ApplicationError:
    """Temporal retries it, and its SDK logs no traceback."""
    return ApplicationError(text, type=type(error).__name__, category=ApplicationErrorCategory.BENIGN)


def _has_work(now: RelayState) -> bool:
    if now.running:
        return True
    if is_paused(now.mail):
        return now.status.turn is not None
    return bool(now.mail) or _next(now.status, now.mail).after == 0


def _next(status: Status, mail: dict[str, Mail]) -> NextTurn:
    if is_paused(mail):
        return NextTurn(PAUSED_SECONDS)
    if status.queued:
        return NextTurn(0)
    return NextTurn(None if status.alarm is None else max(0, status.alarm - time.time()))


async def _beat(seconds: float) -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(seconds)
