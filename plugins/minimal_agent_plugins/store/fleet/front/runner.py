"""Gives a host stand-ins for its sessions."""

from functools import partial
from pathlib import Path

from minimal_agent import Agent, ConfigError, LiveSession, Session
from minimal_agent.live import Runner
from minimal_agent.plugins import off_loop

from ..postgres.store import PostgresRecords
from ..relay.exchange import Exchange
from ..relay.listener import Listener
from ..relay.postman import Postman
from ..relay.values import Needs
from ..temporal.values import SessionRef
from .stand_in import StandIn


class TemporalRunner(Runner):
    def __init__(self, exchange: Exchange, listener: Listener, postman: Postman) -> None:
        self._exchange = exchange
        self._listener = listener
        self._postman = postman

    async def attach(self, name: str, agent: Agent, session: Session) -> LiveSession:
        records = session.scope.writer.records
        if not isinstance(records, PostgresRecords):
            raise ConfigError(
                f"The agent {name!r} has a SessionManager with a store of its own, which workers cannot "
                "reach. Give it none, so that it uses the fleet's."
            )
        ref = SessionRef(await off_loop(records.key), session.session_id, await self._exchange.identity())
        send = partial(self._postman.send, ref, Needs.of(name, agent))
        return StandIn(agent, session, ref, send, self._exchange, self._listener)

    async def busy(self, base_dir: Path) -> set[str]:
        return await self._exchange.busy(base_dir)
