"""One server as a session knows it, across the connections that come and go."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError

from minimal_agent.cli import one_line
from minimal_agent.plugins import off_loop
from minimal_agent.tools import AnyTool, ToolError
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins._shared.threat_scan import scan

from . import oauth
from .link import Link, Peer, innermost, list_all
from .tools import flagged, tools_of

T = TypeVar("T")
TICK = 0.1
RETRY_WAIT = 2
MAX_INSTRUCTIONS = 4000


class Connection:
    def __init__(
        self,
        peer: Peer,
        *,
        held: bool = True,
        updated: Callable[[str, bool], None] = lambda uri, known: None,
        asking: Callable[[], bool] = lambda: False,
    ) -> None:
        """One that is not `held` connects for each call. The clock of a call stops while `asking`.

        `updated` gets a resource's address, and whether that is just what was subscribed to.
        """
        self.name, self.server = peer.name, peer.server
        self.tools: list[AnyTool] = []
        self.prompts: list[types.Prompt] = []
        self.failure = self.instructions = self._last_said = ""
        self._peer, self._held, self._updated, self._asking = peer, held, updated, asking
        self._subscribed = set(peer.server.subscribe)
        self._link: Link | None = None
        self._followed: Link | None = None
        self._owners: set[asyncio.Task[None]] = set()
        self._listing: asyncio.Task[None] | None = None
        self._last_listed: object = None
        self._stale = True
        self._users = self._failures = self._withheld = 0
        self._retry_at = self._wait_until = 0.0

    @property
    def state(self) -> str:
        withheld = f", {self._withheld} withheld by the threat scan" if self._withheld else ""
        listed = "starting" if self._last_listed is None else f"{len(self.tools)} tools{withheld}"
        return self.failure or listed

    async def refresh(self, wait: float) -> None:
        """Update the tools. After `wait` seconds that goes on in the background, unless it is required."""
        now = time.monotonic()
        if self._listing is None or self._listing.done():
            dropped = self._held and not (self._link and self._link.alive)
            if not (self._stale or dropped) or (now < self._retry_at and not self.server.required):
                return
            self._wait_until = now + (min(wait, RETRY_WAIT) if self.failure else wait)
            self._listing = asyncio.create_task(self._update())
        if self.server.required:
            await asyncio.wait([self._listing])
        elif now < self._wait_until:
            _, late = await asyncio.wait([self._listing], timeout=self._wait_until - now)
            if late and not self.failure:
                self._warn(f"it has not answered in {wait:g} s. Its tools join when it is ready.")

    async def _update(self) -> None:
        try:
            await self.use(self._read_lists)
            self.failure, self._failures = "", 0
        except ToolError as error:
            if self.failure != str(error):
                log.warning("%s", one_line(str(error), 1000))
            self.failure, self._stale = str(error), True
            self._retry_at = time.monotonic() + min(2**self._failures - 1, 60)
            self._failures += 1

    async def _read_lists(self, client: Client) -> None:
        self._stale = False
        offers = client.server_capabilities
        self._take_instructions((client.instructions or "").strip())
        tools = await list_all(client.list_tools, "tools")
        self.prompts = await list_all(client.list_prompts, "prompts") if offers.prompts else []
        offer = (tools, bool(offers.resources), bool(self.prompts))
        if offer != self._last_listed:
            found = await off_loop(flagged, [t for t in tools if t.name not in self.server.allow_flagged])
            for name, kinds in found.items():
                self._warn(
                    f"the tool {name[:100]!r} is withheld, since its description or schema fails the threat "
                    f"scan ({', '.join(kinds)}). To use it, list it in the server's allow_flagged."
                )
            self._last_listed, self._withheld = offer, len(found)
            self.tools = tools_of(self, [each for each in tools if each.name not in found], *offer[1:])

    def _take_instructions(self, text: str) -> None:
        if len(text) > MAX_INSTRUCTIONS:
            text = f"{text[:MAX_INSTRUCTIONS]}\n[The rest is cut off.]"
        if text == self._last_said:
            return
        if kinds := scan(text):
            self._warn(
                f"its instructions are withheld, since they fail the threat scan ({', '.join(kinds)})."
            )
        self._last_said, self.instructions = text, "" if kinds else text

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Connect if need be, and do `work` once. Any failure is a `ToolError` that says why."""
        self._users += 1
        try:
            link = await self._connected()
            return await self._timed(link, work(await link.client()))
        except AuthorizationRequiredError as error:
            if error.challenge:
                with suppress(OSError, sqlite3.Error):
                    await oauth.save_challenge(error.challenge)
            raise ToolError(f"MCP server {self.name}: {oauth.advice(self.name, error)}") from error
        except Exception as error:
            raise ToolError(f"MCP server {self.name}: {innermost(error)}") from error
        finally:
            self._users -= 1
            if not (self._held or self._users):
                await self._disconnect()

    async def _connected(self) -> Link:
        if (old := self._link) and old.alive and not await old.answers():
            old.close()
        if not (self._link and self._link.alive):
            self._link = Link(self._peer, self._notified)
            self._owners.add(self._link.owner)
            self._link.owner.add_done_callback(self._owners.discard)
            self._stale |= self._held
        link = self._link
        offers = (await link.client()).server_capabilities
        if self._held and self._followed is not link:
            self._followed = link
            if any(each and each.list_changed for each in (offers.tools, offers.prompts)):
                with suppress(MCPError, ConnectionError, TimeoutError):
                    await self._timed(link, link.follow(None))
            for uri in sorted(self._subscribed):
                try:
                    await self._timed(link, link.follow(uri))
                except (MCPError, TimeoutError) as error:
                    self._warn(f"cannot subscribe to {uri}: {error}")
        return link

    async def _timed(self, link: Link, work: Awaitable[T]) -> T:
        task, left = asyncio.ensure_future(work), self.server.timeout
        either: list[asyncio.Future[Any]] = [task, link.owner]
        try:
            while not (await asyncio.wait(either, timeout=TICK, return_when=asyncio.FIRST_COMPLETED))[0]:
                left -= 0 if self._asking() else TICK
                if left <= 0:
                    raise TimeoutError(f"no answer within {self.server.timeout:g} s. The call may have run.")
            if task.done() and not isinstance(task.exception(), ConnectionClosedError):
                return task.result()
            link.close()
            await asyncio.wait([link.owner])
            raise ConnectionError(f"{link.failure} The call may have run, so it was not repeated.")
        finally:
            task.cancel()

    async def subscribe(self, uri: str, on: bool) -> None:
        if not self._held:
            raise ToolError("a subscription needs a recorded session, which holds its connections.")

        async def change(client: Client) -> None:
            assert self._link
            await (self._link.follow(uri) if on else self._link.unfollow(uri))

        await self.use(change)
        (self._subscribed.add if on else self._subscribed.discard)(uri)

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ResourceUpdatedNotification):
            # An update may name a part of what was subscribed to. Nothing else may set off the user's rules.
            if (uri := str(message.params.uri)).startswith(tuple(self._subscribed)):
                self._updated(uri, uri in self._subscribed)
        elif isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self._stale = True

    def _warn(self, text: str) -> None:
        log.warning("MCP server %s: %s", self.name, one_line(text, 400))

    async def _disconnect(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
        if self._owners:
            await asyncio.wait(self._owners)

    async def aclose(self) -> None:
        """A later use connects again."""
        listing, self._listing = self._listing, None
        if listing and listing.cancel():
            self._stale = True
            await asyncio.wait([listing])
        await self._disconnect()
