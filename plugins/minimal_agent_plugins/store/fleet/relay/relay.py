"""How a process reaches the others of its fleet."""

from typing import ClassVar, Self

from ..postgres.database import Database
from ..temporal.client import Temporal
from .exchange import Exchange
from .listener import Listener
from .sender import MailSender


class Relay:
    """The shared tables, with what listens for changes to them and what sends mail through them."""

    lifetime: ClassVar[str] = "process"

    def __init__(self, exchange: Exchange, database: Database, temporal: Temporal) -> None:
        self.exchange = exchange
        self.listener = Listener(database)
        self.sender = MailSender(exchange, temporal)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.sender.aclose()
        finally:
            await self.listener.aclose()
