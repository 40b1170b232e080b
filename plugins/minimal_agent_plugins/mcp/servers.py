"""A session's servers, which follow the settings. Nothing here imports the SDK until there is one."""

import asyncio
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Self

from minimal_agent import ConfigError, SessionView
from minimal_agent.agent import AgentSpec
from minimal_agent.config import Current
from minimal_agent.plugins import off_loop
from minimal_agent.session import Questions
from minimal_agent.tools import AnyTool, ToolSource
from minimal_agent_plugins._shared.extras import require_extra
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.hooks.api import Events, HookEvent

from .config import McpConfig, Server
from .listing import SERVERS, Listing

if TYPE_CHECKING:
    from .connection import Connection


class Servers(ToolSource):
    def __init__(
        self,
        config: McpConfig,
        current: Current,
        session: SessionView,
        questions: Questions,
        events: Events | None = None,
    ) -> None:
        self.connections: dict[str, Connection] = {}
        self._wait = config.wait
        self._current = current
        self._session = session
        self._questions = questions
        self._events = events
        self._listing: Listing | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.aclose() for each in self.connections.values()))

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return [tool for each in self.connections.values() for tool in each.tools]

    async def refresh(self) -> None:
        await self._update()
        for each in self.connections.values():
            if each.server.required and each.failure:
                raise ConfigError(f"A required server is not available. {each.failure}")

    async def _update(self) -> None:
        if (listing := self._current.get(SERVERS)) is not self._listing:
            await self._sync_connections(listing)
        if self.connections:
            await asyncio.gather(*(each.refresh(self._wait) for each in self.connections.values()))

    async def _sync_connections(self, listing: Listing) -> None:
        for problem in listing.problems:
            log.warning("%s", problem)
        if wanted := listing.enabled:
            require_extra("MCP", "mcp")
            await off_loop(import_module, ".connection", __package__)
        old = self.connections
        kept = {name: each for name, each in old.items() if each.server == wanted.get(name)}
        self.connections = {
            name: kept.get(name) or self._connect(name, each) for name, each in wanted.items()
        }
        self._listing = listing
        for name in old.keys() - kept.keys():
            await old[name].aclose()

    def _connect(self, name: str, server: Server) -> "Connection":
        from .connection import Connection
        from .elicitation import elicit
        from .link import Peer

        folder = self._current.config.workspace or self._session.workspace_root
        return Connection(
            Peer(name, server, folder, partial(elicit, self._questions, name)),
            held=self._session.id is not None,
            updated=partial(self._updated, name),
            asking=lambda: self._questions.waits > 0,
        )

    def _updated(self, name: str, uri: str, known: bool) -> None:
        if self._events:
            outside = () if known else ("uri",)  # the server chose the rest of it
            event = HookEvent("mcp_resource_updated", {"server": name, "uri": uri}, outside=outside)
            self._events.emit(event)

    async def states(self) -> dict[str, str]:
        await self._update()
        return {name: each.state for name, each in self.connections.items()}
