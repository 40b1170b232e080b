"""The activity that runs a turn. Any attempt of it, on any worker, goes on from the journal."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, suppress
from datetime import datetime

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from minimal_agent import MinimalAgentError, SessionBusyError, SessionHaltedError
from minimal_agent.errors import UnavailableError
from minimal_agent.live import Host
from minimal_agent.session import SessionNotFoundError

from ..relay.exchange import Exchange, Standing
from ..relay.listener import Listener
from ..relay.values import Mail, Needs, Status
from ..temporal.values import Next, SessionRef
from ..temporal.workflow import TURN
from .drain import Drain
from .publisher import Publisher, SupersededError
from .shift import Shift

LEASE_SECONDS = 2
PAUSED_SECONDS = 5
TELL_AT_ATTEMPT = 4
"""Until then a refusal stays between the workers, since another may fit."""
_PASSING = (UnavailableError, SessionBusyError, SessionHaltedError, SupersededError)


class Turns:
    def __init__(self, host: Host, exchange: Exchange, listener: Listener, drain: Drain) -> None:
        self._host = host
        self._exchange = exchange
        self._listener = listener
        self._drain = drain

    @activity.defn(name=TURN)
    async def turn(self, ref: SessionRef) -> Next:
        info = activity.info()
        assert info.heartbeat_timeout
        beating = asyncio.create_task(_beat(info.heartbeat_timeout.total_seconds() / 5))
        try:
            return await self._turn(ref, info.current_attempt_scheduled_time)
        except SessionNotFoundError:
            return Next()
        except asyncio.CancelledError:  # Temporal has given up on this attempt
            raise _failure(SupersededError(ref), "It was cancelled.") from None
        except Exception as error:
            known, passing = isinstance(error, MinimalAgentError), isinstance(error, _PASSING)
            why = str(error) if passing else f"A worker refused session {ref.id}: {error}"
            logging.getLogger("minimal_agent").warning("%s", why, exc_info=not known)
            if (not passing or isinstance(error, SessionHaltedError)) and info.attempt >= TELL_AT_ATTEMPT:
                with suppress(UnavailableError):
                    await self._exchange.refuse(ref, f"{why} Its messages wait for one that can run it.")
            # Any other error may quote the conversation, which Temporal is never given.
            told = why if passing or isinstance(error, MismatchError) else "See the worker's log."
            raise _failure(error, told) from None
        finally:
            beating.cancel()

    async def _turn(self, ref: SessionRef, attempt: datetime) -> Next:
        now = await self._exchange.read(ref, {})
        if now.needs is None or not _has_work(now):
            return _next(now.status, now.mail)
        name = self._agent_for(now.needs)
        taken_over = await self._exchange.claim(ref, attempt)
        if taken_over is None:
            raise SupersededError(ref)

        async def fetch(known: dict[str, Mail]) -> dict[str, Mail]:
            nonlocal now
            if not (now := await self._exchange.read(ref, known, attempt=attempt)).claimed:
                raise SupersededError(ref)
            return now.mail

        agent = self._host.agents[name]
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(await agent.load_session(ref.id))
            deadline = time.monotonic() + LEASE_SECONDS
            while True:
                try:
                    await stack.enter_async_context(session.scope.held())
                    break
                except SessionBusyError:  # a front end holds it for a moment as it opens it
                    if time.monotonic() > deadline:
                        raise
                    await asyncio.sleep(0.02)
            mail, before = await fetch(now.mail), now
            live = await agent.attach(session, resume=False)
            live.host = self._host
            publisher = Publisher(self._exchange, ref, attempt, before, taken_over or before.status.cut)
            shift = Shift(live, before.status, not taken_over, publisher, self._drain)
            stack.enter_context(self._listener.watching(f"mail {ref.key}", shift.mail_came))
            status = await shift.work(mail, fetch)
            await publisher.publish(session.scope, status, running=False)
        return _next(status, now.mail)

    def _agent_for(self, needs: Needs) -> str:
        agents = self._host.agents
        if needs.agent not in agents:
            raise MismatchError(f"it has no agent {needs.agent!r}, only {', '.join(map(repr, agents))}.")
        if problems := needs.lacking_in(Needs.of(needs.agent, agents[needs.agent])):
            raise MismatchError(f"{'; '.join(problems)}.")
        return needs.agent


class MismatchError(MinimalAgentError):
    """The worker is not set up as the session's front end is."""


def _failure(error: Exception, text: str) -> ApplicationError:
    """Temporal retries it, and its SDK logs no traceback."""
    return ApplicationError(text, type=type(error).__name__, category=ApplicationErrorCategory.BENIGN)


def _paused(mail: dict[str, Mail]) -> bool:
    return any(each.kind == "pause" for each in mail.values())


def _has_work(now: Standing) -> bool:
    if now.running:
        return True
    if _paused(now.mail):
        return now.status.turn is not None
    return bool(now.mail) or _next(now.status, now.mail).after == 0


def _next(status: Status, mail: dict[str, Mail]) -> Next:
    if _paused(mail):
        return Next(PAUSED_SECONDS)
    if status.queued:
        return Next(0)
    return Next(None if status.alarm is None else max(0, status.alarm - time.time()))


async def _beat(seconds: float) -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(seconds)
