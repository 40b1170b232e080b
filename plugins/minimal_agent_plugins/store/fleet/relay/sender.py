"""Mail is acknowledged once PostgreSQL has it. Temporal hears of it at once, or when it is back."""

import asyncio
import logging
from contextlib import suppress
from itertools import count

from minimal_agent import MinimalAgentError
from minimal_agent.errors import UnavailableError

from ..temporal.client import Temporal
from ..temporal.values import SessionRef
from .exchange import ANNOUNCE_SECONDS, Exchange
from .values import Mail, Requirements

TIDY_EVERY = 12


class MailSender:
    def __init__(self, exchange: Exchange, temporal: Temporal) -> None:
        self._exchange = exchange
        self._temporal = temporal
        self._announcing: set[asyncio.Task[None]] = set()
        self._failure: str | None = None

    async def send(self, ref: SessionRef, needs: Requirements, mail: Mail) -> bool:
        if sent := await self._exchange.send(ref, needs, mail):
            self._announcing.add(task := asyncio.create_task(self._announce(ref, [mail.id])))
            task.add_done_callback(self._announcing.discard)
        return sent

    async def keep_announcing(self) -> None:
        """Tell Temporal of mail that it missed. Every worker does this.

        Two that announce the same mail do no harm.
        """
        for round in count():
            with suppress(UnavailableError):
                for ref, ids in await self._exchange.unannounced():
                    await self._announce(ref, ids)
                    if self._failure:
                        break
                if not round % TIDY_EVERY:
                    await self._exchange.tidy()
            await asyncio.sleep(ANNOUNCE_SECONDS)

    async def aclose(self) -> None:
        await asyncio.gather(*self._announcing)

    async def _announce(self, ref: SessionRef, ids: list[str]) -> None:
        try:
            await self._temporal.announce(ref)
            await self._exchange.announced(ref, ids)
            self._failure = None
        except MinimalAgentError as error:
            if self._failure is None:
                logging.getLogger("minimal_agent").warning("%s Input is kept until it is back.", error)
            self._failure = str(error)
