"""Matching a session's events to its rules."""

import asyncio
from collections import deque
from contextlib import nullcontext

from attrs import define, evolve, field

from minimal_agent import SessionBusyError, SessionHaltedError, SessionView
from minimal_agent.bus import Bus, Event
from minimal_agent.session import Tasks
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.errors import error_text
from minimal_agent_plugins._shared.log import log

from .actions import Actions, HookError
from .api import Events, HookEvent
from .rules import Rule, RuleBook
from .state import Backlog, SessionRules, Switches

MAX_WAITING = 10_000
BUSY_SECONDS = 0.2
UNKNOWN = (
    "Outcome unknown: the session stopped while its program ran. It is not run again. Check its effects."
)


@define
class HookRan(Event):
    type = "hook.ran"
    rule: str
    on: str
    denied: bool = False


@define
class HookFailed(Event):
    type = "hook.failed"
    rule: str
    on: str
    error: str


@define(eq=False)
class Reactor:
    _book: RuleBook
    _own: SessionRules
    _switches: Switches
    _backlog: Backlog
    _session: SessionView
    _events: Events
    _actions: Actions
    _tasks: Tasks
    _bus: Bus
    _lanes: dict[str, deque[tuple[str, HookEvent]]] = field(factory=dict, init=False)
    """Each program has its own, so that a slow one holds up nothing else. Messages share one."""
    _taken: set[tuple[str | None, str]] = field(factory=set, init=False)
    """What of the backlog is under way here, by event and rule."""
    _overflowing: set[str] = field(factory=set, init=False)
    _warned: dict[str, str] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._events.listen(self._heard)

    def rules(self, on: str | None = None) -> list[Rule]:
        """Of all layers, weakest first."""
        loaded = self._book.loaded
        own = self._own.rules.values() if loaded.settings.model_rules else ()
        if on is None:
            return [*(rule for rules in loaded.by_event.values() for rule in rules), *own]
        return [*loaded.by_event.get(on, ()), *(rule for rule in own if rule.matches.on == on)]

    def wants(self, on: str) -> bool:
        return bool(self.rules(on) or self._events.listeners(but=self._heard))

    async def fire(self, event: HookEvent) -> str | None:
        """Emit it and wait for its rules. On `before_tool`, returns why the call is denied, if it is."""
        if event.id in self._backlog.seen:
            return None
        rules = self._matching(event)
        self._add_to_backlog(event, rules)
        try:
            self._events.emit(event, but=self._heard)
            for rule in rules:
                if (objection := await self._run(rule, event)) and event.name == "before_tool":
                    return objection
        finally:
            self._taken -= {(event.id, rule.name) for rule in rules}
        return None

    def mark_heard(self, id: str) -> None:
        """For an event that no rule took, and that must not come again."""
        if id not in self._backlog.seen:
            self._backlog.record(id=id, rules=[])

    def resume(self) -> None:
        """Take up what a crash or a shutdown left undone."""
        for id, pending in list(self._backlog.pending.items()):
            rules = {rule.name: rule for rule in self.rules(pending.event.name)}
            for name in pending.rules if pending.session == self._session.id else ():
                if (id, name) not in self._taken:
                    self._taken.add((id, name))
                    self._queue(name, rules.get(name), pending.event)

    def forget(self, event: HookEvent) -> None:
        """Nothing more is done for it, as when its turn was cancelled."""
        if pending := self._backlog.pending.get(event.id or ""):
            for name in list(pending.rules):
                self._settle(event, name)

    def _matching(self, event: HookEvent) -> list[Rule]:
        off = self._switches.off
        found = [rule for rule in self.rules(event.name) if rule.name not in off and rule.matches(event)]
        return list({rule.name: rule for rule in found}.values())  # the same rule in two layers acts once

    def _heard(self, event: HookEvent) -> None:
        if event.id in self._backlog.seen:
            return
        if self._session.agent_id:  # nothing opens a sub-agent's journal to take it up
            event = evolve(event, id=None)
        rules = [rule for rule in self._matching(event) if self._has_room(rule, event)]
        self._add_to_backlog(event, rules)
        for rule in rules:
            self._queue(rule.name, rule, event)

    def _add_to_backlog(self, event: HookEvent, rules: list[Rule]) -> None:
        if event.id and rules:
            names = [rule.name for rule in rules]
            stored = event.stored(self._session)
            self._backlog.record(id=event.id, rules=names, session=self._session.id, event=stored)
            self._taken |= {(event.id, name) for name in names}

    def _has_room(self, rule: Rule, event: HookEvent) -> bool:
        lane = _lane(rule)
        # A paced event was acknowledged to its sender, and its rate is limited there.
        if event.paced or len(self._lanes.get(lane, ())) < MAX_WAITING:
            return True
        if lane not in self._overflowing:
            self._overflowing.add(lane)
            self._failed(rule, f"{MAX_WAITING:,} events are waiting, so newer ones are dropped.")
        return False

    def _queue(self, name: str, rule: Rule | None, event: HookEvent) -> None:
        if (lane := _lane(rule)) not in self._lanes:
            self._tasks.spawn(self._work(lane), name=f"hook {name}")
            self._lanes[lane] = deque()
        self._lanes[lane].append((name, event))
        if event.id and (live := self._session.live):
            live.awaited.add("hooks")

    async def _work(self, lane: str) -> None:
        waiting = self._lanes[lane]
        try:
            while waiting:
                name, event = waiting[0]
                try:
                    # Held throughout, so that no other process takes a running program for a dead one.
                    async with self._session.held() if event.id else nullcontext():
                        await self._take_up(name, event)
                except SessionBusyError:
                    await asyncio.sleep(BUSY_SECONDS)
                    continue
                waiting.popleft()
                self._taken.discard((event.id, name))
        finally:
            del self._lanes[lane]
            self._overflowing.discard(lane)
            self._taken -= {(event.id, name) for name, event in waiting}
        if not (self._lanes or self._session.agent_id) and (live := self._session.live):
            live.awaited.discard("hooks")

    async def _take_up(self, name: str, event: HookEvent) -> None:
        pending = self._backlog.pending.get(event.id or "")
        if event.id and not (pending and name in pending.rules):
            return  # another process saw to it
        # It may have been switched off or removed meanwhile.
        rule = next((each for each in self.rules(event.name) if each.name == name), None)
        if rule and name not in self._switches.off and not self._actions.has_pushed(rule, event):
            if not (pending and name in pending.started):
                await self._run(rule, event)
                return
            self._failed(rule, UNKNOWN)
        self._settle(event, name)

    async def _run(self, rule: Rule, event: HookEvent) -> str | None:
        try:
            denial = await self._actions.run(rule, event)
        except Exception as error:
            if event.id and isinstance(error, SessionHaltedError):
                raise
            cause = str(error) if isinstance(error, ToolError) else error_text(error)
            self._failed(rule, cause, error.problem if isinstance(error, HookError) else type(error).__name__)
            self._settle(event, rule.name)
            return f"the hook {rule.name!r} failed: {cause}"
        self._settle(event, rule.name)
        self._warned.pop(rule.name, None)
        self._bus.emit(HookRan(rule.name, event.name, denial is not None))
        return denial and f"the hook {rule.name!r} denies it: {denial}"

    def _settle(self, event: HookEvent, name: str) -> None:
        if (pending := self._backlog.pending.get(event.id or "")) and name in pending.rules:
            self._backlog.record(id=event.id, done=name)

    def _failed(self, rule: Rule, cause: str, recorded: str = "") -> None:
        self._bus.emit(HookFailed(rule.name, rule.matches.on, recorded or cause))
        if self._warned.get(rule.name) != cause:
            self._warned[rule.name] = cause
            log.warning("The hook %s failed: %s", rule.name, cause)


def _lane(rule: Rule | None) -> str:
    return rule.name if rule and rule.config.exec else ""
