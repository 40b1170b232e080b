"""A live session whose turns run on a worker. Input leaves as mail, and events come back as frames."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from attrs import evolve

from minimal_agent import Agent, ConfigError, MinimalAgentError, Session, SessionBusyError
from minimal_agent.agent import RunOptions
from minimal_agent.errors import UnavailableError
from minimal_agent.live import Snapshot, TurnFailed
from minimal_agent.llm import ContentPart
from minimal_agent.plugins import off_loop
from minimal_agent.session import Origin, Question, SessionNotFoundError
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.server.live.api import Runner, SessionDriver

from ..postgres.store import PostgresRecords
from ..relay.relay import Relay
from ..relay.values import Mail, Requirements
from ..temporal.values import SessionRef
from .mirror import Mirror

POLL_SECONDS = 2
RECEIPT_SECONDS = 5
PAUSE_SECONDS = 30


class RemoteSession(SessionDriver):
    relayed = True

    def __init__(
        self, agent: Agent, session: Session, ref: SessionRef, needs: Requirements, relay: Relay
    ) -> None:
        super().__init__(agent, session, RunOptions(stream=True), interactive=False)
        self._ref = ref
        self._needs = needs
        self._relay = relay
        self._mirror = Mirror(session, ref, relay.exchange)
        self._outages = relay.listener.outages
        self._refreshing = asyncio.Lock()
        self._stale = asyncio.Event()
        self._wants_worker = False
        self._pauses_sent = 0

    @property
    def busy(self) -> bool:
        return self._mirror.busy

    @property
    def questions(self) -> list[Question]:
        now = self._mirror.now
        answered = {each.subject for each in now.mail.values() if each.kind == "answer"}
        return [each for each in now.status.questions if each.id not in answered]

    def snapshot(self) -> Snapshot:
        text, reasoning = "".join(self._mirror.text), "".join(self._mirror.reasoning)
        return evolve(super().snapshot(), partial_text=text, partial_reasoning=reasoning)

    async def opened(self) -> None:
        for topic in (str(self._ref.key), f"mail {self._ref.key}"):
            self.on_close.enter_context(self._relay.listener.watching(topic, self._stale.set))
        self.on_close.callback(asyncio.create_task(self._follow()).cancel)
        try:
            await self.refresh()
        except BaseException:
            await self.aclose()
            raise

    async def refresh(self) -> None:
        async with self._refreshing:
            if self._outages != self._relay.listener.outages:
                self._outages = self._relay.listener.outages
                self._mirror.forget_position()
            events = await self._mirror.advance()
            self.last = self._mirror.now.status.last
            if not self._pauses_sent:
                # Between two workers the lease is free, but a run started here would end their turn.
                self.turns.set_exclusive(self.busy)
            for event in [self.snapshot()] if events is None else events:
                if isinstance(event, TurnFailed):
                    self.failure = MinimalAgentError(event.error)
                self.feed.add(event)

    async def post(
        self,
        content: str | Sequence[ContentPart],
        *,
        origin: Origin = "user",
        wake: bool = True,
        id: str | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> str:
        id, items = self.session.inbox.prepare(content, origin, wake, id, about)
        if items:
            await self._mail(Mail(kind="post", subject=id, items=items))
        return id

    async def signal(self, name: str, data: Mapping[str, Any]) -> None:
        await self._mail(Mail(kind="signal", text=name, data=dict(data)))

    async def answer(
        self,
        question_id: str,
        text: str | bool | None,
        *,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        await self.refresh()
        question = next((each for each in self.questions if each.id == question_id), None)
        if question is None:
            return False
        more = self.session.questions.prepare(question, text, reason, arguments)
        checks = len(self.session.questions.checks(question_id))
        # The nonce tells this answer from the same one given at another front end.
        data = {"by": token_hex(8), "more": more}
        sent = await self._mail(Mail(kind="answer", subject=question_id, text=more.pop("text"), data=data))
        if sent and "arguments" in more:
            await self._asking.until_checked(question_id, checks, RECEIPT_SECONDS)
        return sent

    async def cancel_message(self, id: str) -> bool:
        await self.refresh()
        if all(item.id != id for item in self.session.inbox.waiting):
            return False
        await self._deliver(Mail(kind="withdraw", subject=id))
        return not any(
            data["op"] == "take" and data["id"] == id for _, data in self.session.history.records("inbox")
        )

    async def cancel(self) -> bool:
        await self.refresh()  # or it could stop a turn that has ended, and miss the next
        waking = (item.id for item in self.session.inbox.waiting if item.wake)
        turn = self._mirror.now.status.turn or next(waking, None)
        if turn:
            await self._deliver(Mail(kind="cancel", subject=turn))
        return turn is not None

    def resume(self) -> None:
        """For what a process with no workers left unfinished, or a Temporal that lost its data."""
        unfinished = any(item.wake for item in (*self.session.inbox.current, *self.session.inbox.waiting))
        if unfinished or self._mirror.now.status.alarm:
            self.wake()

    async def wait(self) -> None:
        while self.busy and not self.feed.closed:
            await self.feed.changed()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        pause = Mail(kind="pause")
        await self._mail(pause)
        self._pauses_sent += 1
        try:
            if not await self._until(self._is_free, PAUSE_SECONDS):
                raise SessionBusyError(self.session_id)
            self.turns.set_exclusive(False)
            yield
        finally:
            self._pauses_sent -= 1
            await self._relay.exchange.recall(self._ref, pause)
            self.resume()

    def wake(self) -> None:
        self._wants_worker = True
        self._stale.set()

    async def _is_free(self) -> bool:
        now = self._mirror.now
        return not (now.running or now.status.turn or await off_loop(self.session.records.held))

    async def _mail(self, mail: Mail) -> bool:
        sent = await self._relay.send(self._ref, self._needs, mail)
        with suppress(UnavailableError):  # it is kept, so its sender must not be told otherwise
            await self.refresh()
        return sent

    async def _deliver(self, mail: Mail) -> None:
        """Send it, and give a worker a moment to act on it. With none up, it counts when one is."""

        async def received() -> bool:
            return mail.id not in self._mirror.now.mail

        await self._mail(mail)
        await self._until(received, RECEIPT_SECONDS)

    async def _until(self, condition: Callable[[], Awaitable[bool]], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not await condition():
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.05)
        return True

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if self.busy or self._wants_worker else None):
                    await self._stale.wait()
            self._stale.clear()
            try:
                if self._wants_worker:
                    await self._relay.send(self._ref, self._needs, Mail(kind="wake"))
                    self._wants_worker = False
                await self.refresh()
            except UnavailableError:
                await asyncio.sleep(POLL_SECONDS)
                self._stale.set()
            except Exception as error:
                if not isinstance(error, SessionNotFoundError):
                    log.exception("Session %s cannot be followed.", self._ref.id)
                self.feed.close()  # its streams end, and their clients connect again
                return


class TemporalRunner(Runner):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    async def attach(self, name: str, agent: Agent, session: Session) -> SessionDriver:
        records = session.records
        if not isinstance(records, PostgresRecords):
            raise ConfigError(
                f"The agent {name!r} has a SessionManager with a store of its own, which workers cannot "
                "reach. Give it none, so that it uses the fleet's."
            )
        key = await off_loop(records.key)
        ref = SessionRef(key, session.session_id, await self._relay.exchange.identity())
        return RemoteSession(agent, session, ref, Requirements.of(name, agent), self._relay)

    async def busy(self, base_dir: Path) -> set[str]:
        return await self._relay.exchange.busy(base_dir)
