"""Starting pipelines: attached, in the background, from a hook or as a turn of their own."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import define, field

from minimal_agent import LiveSession, MinimalAgentError, SessionHaltedError, SessionView, ToolContext
from minimal_agent.errors import scrub_credentials
from minimal_agent.llm import LimitReached, ModelRequest
from minimal_agent.plugins import off_loop
from minimal_agent.session import Inbox, Origin, Tasks
from minimal_agent.tools import PermissionCallback
from minimal_agent_plugins._shared.fencing import fence, is_fenced, unfenced
from minimal_agent_plugins._shared.terms import TurnTerms
from minimal_agent_plugins.hooks.api import HookEvent
from minimal_agent_plugins.server.live.api import LiveStep, driver_of

from .journal import LatestRequest, Launches, PipelinePlan
from .library import Library, inline, named, with_called

MAX_BACKGROUND = 20
MAX_BY_HOOKS = 100
MAX_POSTED = 16_000


@define(eq=False)
class Launcher(LiveStep):
    _library: Library
    _launches: Launches
    _requested: LatestRequest
    _session: SessionView
    _tasks: Tasks
    _inbox: Inbox
    _terms: TurnTerms
    _running: dict[str, asyncio.Task[None]] = field(factory=dict, init=False)

    async def plan(self, given: Any, *, name: str = "", text: str = "") -> PipelinePlan:
        """It keeps the texts, so that a run which is taken up again is the one that began."""
        saved, root = self._library.of(self._session.workspace_root), self._session.root
        pipeline = named(saved, name) if name else await off_loop(inline, root.redact(text), saved)
        files = [[each.text, each.name, each.source] for each in with_called(pipeline, saved)]
        return {"files": files, "input": root.redact_json(pipeline.accept(given))}

    async def start(
        self,
        id: str,
        plan: PipelinePlan,
        origin: Origin,
        callback: PermissionCallback | None = None,
        *,
        paced: bool = False,
    ) -> None:
        """Starting an `id` again does nothing."""
        if self._session.agent_id:
            raise MinimalAgentError("A sub-agent cannot leave a pipeline running in the background.")
        async with self._session.held():
            if id in self._launches.open or self._inbox.was_posted(id):
                return
            if len(self._open()) >= MAX_BACKGROUND:
                raise LimitReached(f"This session is at its limit of {MAX_BACKGROUND} running pipelines.")
            if origin == "hook" and not paced and self._launches.by_hooks >= MAX_BY_HOOKS:
                raise LimitReached(f"Hooks may start {MAX_BY_HOOKS} pipelines between the user's messages.")
            self._launches.record(id=id, plan=plan, origin=origin, paced=paced, session=self._session.id)
        self._resume(callback)

    def _resume(self, callback: PermissionCallback | None = None) -> None:
        for id in self._open():
            if id not in self._running or self._running[id].done():
                if live := driver_of(self._session):
                    live.awaited.add(id)
                    callback = callback or live.options.permission_callback
                self._running[id] = self._tasks.spawn(self._run_to_end(id, callback), name=f"pipeline {id}")

    async def cancel(self, id: str) -> bool:
        if id not in self._open():
            return False
        task = self._running.get(id)
        await self._end(id)
        if task:
            task.cancel()
            await asyncio.wait([task])
        return True

    async def hosted(self, live: LiveSession) -> None:
        if self._open():
            self._terms.hold_background()
        self._resume()

    async def before_run(self) -> None:
        self._resume()
        if self._session.origin == "user" and self._launches.by_hooks:
            self._launches.record(user=True)

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool | str:
        """A message from `pipeline run` is answered by its pipeline."""
        if not (request := self._request()):
            return False
        from .runner import execute

        id, wanted = request
        self._requested.record(
            id=id, pipeline=wanted, session=self._session.id, messages=len(self._session.transcript)
        )
        plan = await self.plan(wanted["input"], name=wanted["name"])
        return await execute(plan, ToolContext(None, self._session, id), fenced=False)

    def _request(self) -> tuple[str, Mapping[str, Any]] | None:
        """This turn's, or the one that was cancelled or stopped, if nothing has been said since."""
        for message in self._inbox.current:
            if wanted := message.about.get("pipeline"):
                return message.id, wanted
        latest = self._requested.latest
        if self._inbox.turn_id or not latest or latest["session"] != self._session.id:
            return None
        notes = len(self._inbox.current)
        if len(self._session.transcript) - notes > latest["messages"]:
            return None
        return latest["id"], latest["pipeline"]

    def _open(self) -> list[str]:
        # A fork has its original's records, and must not do its work again.
        return [id for id, each in self._launches.open.items() if each["session"] == self._session.id]

    async def _run_to_end(self, id: str, callback: PermissionCallback | None) -> None:
        from .runner import execute

        async with self._session.held():
            if (launch := self._launches.open.get(id)) and not self._inbox.was_posted(id):
                try:
                    ctx = ToolContext(callback, self._session, id)
                    news = f"finished:\n{_cut(await execute(launch['plan'], ctx, detached=True))}"
                except SessionHaltedError:
                    raise
                except Exception as error:
                    news = f"failed: {_cut(scrub_credentials(str(error)))}"
                name = launch["plan"]["files"][0][1]
                await self._inbox.post(
                    f"The pipeline {name} ({id}) {news}",
                    origin=launch["origin"],
                    id=id,
                    about={"paced": launch.get("paced", False)},
                )
            await self._end(id)

    async def _end(self, id: str) -> None:
        async with self._session.held():
            self._launches.record(ended=id)
        self._running.pop(id, None)
        if live := self._session.live:
            live.awaited.discard(id)


def _cut(text: str) -> str:
    """To fit the inbox. A fence keeps its end."""
    if len(inner := unfenced(text)) <= MAX_POSTED:
        return text
    head = fence(inner[:MAX_POSTED], "a pipeline") if is_fenced(text) else inner[:MAX_POSTED]
    return f"{head}\n(Cut here, of {len(inner):,} characters.)"


class RuleLauncher:
    """Carries out a hook rule's `pipeline`."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    async def launch(self, name: str, input: Mapping[str, Any], event: HookEvent) -> None:
        plan = await self._launcher.plan(dict(input), name=name)
        if event.outside:
            plan["outside"] = True
        id = f"p-{event.id[-12:] if event.id else secrets.token_hex(4)}"
        await self._launcher.start(id, plan, event.origin, paced=event.paced)
