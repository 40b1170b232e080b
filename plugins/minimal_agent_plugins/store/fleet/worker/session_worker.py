"""A session on a worker: deliver its mail, run one turn, and release it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from attrs import evolve

from minimal_agent.agent import AskResult
from minimal_agent.bus import CallRequested, Event, RunEnded, RunStarted
from minimal_agent.errors import UnavailableError
from minimal_agent.live import QuestionOpened, TurnFailed
from minimal_agent.llm import Usage
from minimal_agent_plugins.server.live.api import SessionDriver

from ..relay.values import Mail, Status, is_paused
from .drain import Drain
from .open_questions import OpenQuestions
from .publisher import Publisher

FRAME_SECONDS = 0.04
TICK_SECONDS = 0.25
MAIL_SECONDS = 2
"""How often to look for mail that no notice told of."""
OUTAGE_SECONDS = 10
QUESTION_SECONDS = 1
"""How long to stay for a prompt answer, which saves opening the session again."""

Fetch = Callable[[dict[str, Mail]], Awaitable[dict[str, Mail]]]


class SessionWorker:
    def __init__(
        self, live: SessionDriver, before: Status, suspended: bool, publisher: Publisher, drain: Drain
    ) -> None:
        """`suspended` is whether the last worker left the turn waiting at the questions of `before`."""
        self._live = live
        self._session = live.session
        self._inbox = live.session.inbox
        self._publisher = publisher
        self._drain = drain
        self._questions = OpenQuestions(live, before)
        self._suspended = suspended
        self._last = before.last
        self._mail: dict[str, Mail] = {}
        self._changed = asyncio.Event()
        self._look_at = self._asked_at = 0.0
        self._ready = self._has_run = self._ended = self._stuck = False
        self._outage_since: float | None = None
        live.relayed, live.may_start = True, self._may_start

    def mail_came(self) -> None:
        self._look_at = 0
        self._changed.set()

    async def work(self, mail: dict[str, Mail], fetch: Fetch) -> Status:
        live = self._live
        stop_listening = self._session.events.listen(self._on_event)
        try:
            live.resume()  # nothing starts yet, but a cancel finds the unfinished turn
            await live.opened()
            self._look_at = time.monotonic() + MAIL_SECONDS
            await self._deliver(mail)
            await self._questions.expire()
            self._ready = True
            live.resume()
            while not self._is_over():
                await self._poll(fetch)
            self._questions.keep_open()
            cut, alarms = live.busy and not self._questions.open, list(live.alarms.values())
            unfinished = bool(live.awaited)
        finally:
            await live.aclose()
            stop_listening()
        status = self._status()
        times = [*alarms, *status.expires.values(), *([time.time()] if unfinished else [])]
        status.cut, status.alarm = cut, min(times, default=None)
        return status

    async def _poll(self, fetch: Fetch) -> None:
        self._changed.clear()
        try:
            if time.monotonic() >= self._look_at:
                self._look_at = time.monotonic() + MAIL_SECONDS
                await self._deliver(await fetch(self._mail))
            if self._suspended and (await self._questions.expire() or not self._questions.unchanged):
                self._suspended = False
                self._live.resume()
            # A turn's end goes out with the last frame, so that whoever sees it finds the session free.
            if not self._ended or self._in_background:
                await self._publisher.publish(self._session, self._status())
        except UnavailableError:
            self._outage_since = self._outage_since or time.monotonic()
            # Better to go on from the journal later than to have the turn fail for want of its ledger.
            if time.monotonic() - self._outage_since > OUTAGE_SECONDS and self._live.turns.can_suspend:
                raise
        else:
            self._outage_since = None
        with suppress(TimeoutError):
            async with asyncio.timeout(FRAME_SECONDS):
                await self._live.wait()
        if self._live.busy or self._in_background:
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await self._changed.wait()

    async def _deliver(self, mail: dict[str, Mail]) -> None:
        live, old = self._live, self._mail
        self._mail = mail
        if old.keys() - mail.keys() and self._ready:
            live.resume()  # a pause may be over
        new = {id: each for id, each in mail.items() if id not in old}
        for each in new.values():
            if each.kind == "post":
                await self._inbox.accept(each.items)
            elif each.kind == "answer":
                await self._questions.answer(each.subject, each.text, **each.data.get("more", {}))
            elif each.kind == "signal":
                await live.signal(each.text or "", each.data)
            elif self._inbox.turn_id and (
                each.kind == "pause" or (each.kind, each.subject) == ("cancel", self._inbox.turn_id)
            ):
                await self._cancel()
            elif each.kind in ("cancel", "withdraw"):
                await live.cancel_message(each.subject)
        if new:
            await self._session.flush(durable=True)
            self._publisher.taken += [id for id, each in new.items() if each.kind != "pause"]

    async def _cancel(self) -> None:
        running = self._live.turns.has_started
        await self._live.cancel()
        if not running:
            self._on_event(RunEnded("cancelled", 0, 0))
            self._last = AskResult(
                text="",
                output=None,
                status="cancelled",
                reason=None,
                usage=Usage(),
                session_id=self._live.session_id,
            )

    def _on_event(self, event: Event) -> None:
        self._publisher.add(event, self._session.history.position)
        self._changed.set()
        if isinstance(event, QuestionOpened):
            self._asked_at = time.monotonic()
        elif isinstance(event, TurnFailed):
            self._stuck, self._last = not self._has_run, None
        elif isinstance(event, RunStarted):
            self._has_run, self._ended = True, False
        elif isinstance(event, RunEnded) and not event.scope_id and event.status != "interrupted":
            self._ended = True
            self._questions.move_on()
        elif isinstance(event, CallRequested) and not event.scope_id:
            self._questions.move_on()

    @property
    def _in_background(self) -> bool:
        return bool(self._live.awaited or self._session.tasks.writing)

    def _may_start(self) -> bool:
        if not self._ready or is_paused(self._mail) or self._drain.begun:
            return False
        if self._suspended and self._questions.unchanged:
            return False
        # Background work ties the session to this worker, and the queue should not wait for it.
        return not self._has_run or self._in_background

    def _is_over(self) -> bool:
        if self._session.halted:
            raise self._session.halted
        if self._drain.is_over or (self._drain.is_urgent and self._live.turns.can_suspend):
            return True
        if self._in_background and not (is_paused(self._mail) and not self._live.busy):
            return False
        if not self._live.busy:
            return True
        turns, questions = self._live.turns, self._live.questions
        if not (turns.only_waits and questions) or time.monotonic() - self._asked_at <= QUESTION_SECONDS:
            return False
        # Only a question with a lasting id gets its answer after a restart.
        return turns.can_suspend and all(q.lasts for q in questions)

    def _status(self) -> Status:
        live, inbox = self._live, self._inbox
        last = live.last if live.last and live.last.status != "interrupted" else self._last
        questions = self._questions.open
        ready = bool(inbox.turn_id) or any(item.wake for item in inbox.waiting)
        return Status(
            turn=inbox.turn_id,
            queued=ready and not questions and not self._stuck,
            questions=questions,
            expires=self._questions.expires,
            sizes=dict(self._session.offsets),
            last=last and evolve(last, output=None),
        )
