"""Gives a host sessions whose turns run on workers."""

from functools import partial
from pathlib import Path

from minimal_agent import Agent, ConfigError, Session
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.server.live.api import Runner, SessionDriver

from ..postgres.store import PostgresRecords
from ..relay.relay import Relay
from ..relay.values import Requirements
from ..temporal.values import SessionRef
from .remote_session import RemoteSession


class TemporalRunner(Runner):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._exchange = relay.exchange

    async def attach(self, name: str, agent: Agent, session: Session) -> SessionDriver:
        records = session.records
        if not isinstance(records, PostgresRecords):
            raise ConfigError(
                f"The agent {name!r} has a SessionManager with a store of its own, which workers cannot "
                "reach. Give it none, so that it uses the fleet's."
            )
        ref = SessionRef(await off_loop(records.key), session.session_id, await self._exchange.identity())
        send = partial(self._relay.sender.send, ref, Requirements.of(name, agent))
        return RemoteSession(agent, session, ref, send, self._exchange, self._relay.listener)

    async def busy(self, base_dir: Path) -> set[str]:
        return await self._exchange.busy(base_dir)
