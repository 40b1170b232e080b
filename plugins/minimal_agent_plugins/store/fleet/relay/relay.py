"""How a process reaches the others of its fleet."""

import asyncio
from contextlib import suppress
from itertools import count
from typing import ClassVar, Self

from minimal_agent import MinimalAgentError
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins._shared.log import log

from ..postgres.database import Database
from ..temporal.client import Temporal
from ..temporal.values import SessionRef
from .exchange import ANNOUNCE_SECONDS, Exchange
from .listener import Listener
from .values import Mail, Requirements

TIDY_EVERY = 12


class Relay:
    lifetime: ClassVar[str] = "process"

    def __init__(self, database: Database, temporal: Temporal) -> None:
        self.database = database
        self.exchange = Exchange(database)
        self.listener = Listener(database)
        self._temporal = temporal
        self._announcing: set[asyncio.Task[None]] = set()
        self._failing = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await asyncio.gather(*self._announcing)
        finally:
            await self.listener.aclose()

    async def send(self, ref: SessionRef, needs: Requirements, mail: Mail) -> bool:
        """Mail is acknowledged once PostgreSQL has it. Temporal hears of it at once, or when it is back."""
        if sent := await self.exchange.send(ref, needs, mail):
            self._announcing.add(task := asyncio.create_task(self._announce(ref, [mail.id])))
            task.add_done_callback(self._announcing.discard)
        return sent

    async def keep_announcing(self) -> None:
        """Tell Temporal of mail that it missed. Every worker does this.

        Two that announce the same mail do no harm.
        """
        for round in count():
            with suppress(UnavailableError):
                for ref, ids in await self.exchange.unannounced():
                    await self._announce(ref, ids)
                    if self._failing:
                        break
                if not round % TIDY_EVERY:
                    await self.exchange.tidy()
            await asyncio.sleep(ANNOUNCE_SECONDS)

    async def _announce(self, ref: SessionRef, ids: list[str]) -> None:
        try:
            await self._temporal.announce(ref)
            await self.exchange.announced(ref, ids)
            self._failing = False
        except MinimalAgentError as error:
            if not self._failing:
                log.warning("%s Input is kept until it is back.", error)
            self._failing = True
