"""Matching a session's events to its rules."""

import logging
from collections import deque

from attrs import define

from minimal_agent import MinimalAgentError
from minimal_agent.bus import Bus, Event
from minimal_agent.session import Tasks
from minimal_agent.tools import ToolError

from .actions import Actions, HookError
from .api import Events, HookEvent
from .rules import Rule, RuleBook
from .state import SessionRules, Switches

MAX_WAITING = 100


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


class Reactor:
    def __init__(
        self,
        book: RuleBook,
        own: SessionRules,
        switches: Switches,
        events: Events,
        actions: Actions,
        tasks: Tasks,
        bus: Bus,
    ) -> None:
        self._book = book
        self._own = own
        self._switches = switches
        self._events = events
        self._actions = actions
        self._tasks = tasks
        self._bus = bus
        self._lanes: dict[str, deque[tuple[Rule, HookEvent]]] = {}
        """Each program has its own, so that a slow one holds up nothing else. Messages share one."""
        self._overflowing: set[str] = set()
        self._warned: dict[str, str] = {}
        events.listen(self._heard)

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
        self._events.emit(event, but=self._heard)
        for rule in self._matching(event):
            if (objection := await self._run(rule, event)) and event.name == "before_tool":
                return objection
        return None

    def _matching(self, event: HookEvent) -> list[Rule]:
        off = self._switches.off
        return [rule for rule in self.rules(event.name) if rule.name not in off and rule.matches(event)]

    def _heard(self, event: HookEvent) -> None:
        for rule in self._matching(event):
            lane = rule.name if rule.config.exec else ""
            if lane not in self._lanes:
                self._tasks.spawn(self._work(lane), name=f"hook {rule.name}")
                self._lanes[lane] = deque()
            if len(self._lanes[lane]) < MAX_WAITING:
                self._lanes[lane].append((rule, event))
            elif lane not in self._overflowing:
                self._overflowing.add(lane)
                self._failed(rule, f"{MAX_WAITING} events are waiting, so newer ones are dropped.")

    async def _work(self, lane: str) -> None:
        try:
            while waiting := self._lanes[lane]:
                rule, event = waiting.popleft()
                if rule in self._matching(event):  # it may have been switched off or removed meanwhile
                    await self._run(rule, event)
        finally:
            del self._lanes[lane]
            self._overflowing.discard(lane)

    async def _run(self, rule: Rule, event: HookEvent) -> str | None:
        try:
            denial = await self._actions.run(rule, event)
        except Exception as error:
            known = isinstance(error, MinimalAgentError | ToolError)
            cause = str(error) if known else f"{type(error).__name__}: {error}"
            self._failed(rule, cause, error.problem if isinstance(error, HookError) else type(error).__name__)
            return f"the hook {rule.name!r} failed: {cause}"
        self._warned.pop(rule.name, None)
        self._bus.emit(HookRan(rule.name, event.name, denial is not None))
        return denial and f"the hook {rule.name!r} denies it: {denial}"

    def _failed(self, rule: Rule, cause: str, recorded: str = "") -> None:
        self._bus.emit(HookFailed(rule.name, rule.matches.on, recorded or cause))
        if self._warned.get(rule.name) != cause:
            self._warned[rule.name] = cause
            logging.getLogger("minimal_agent").warning("The hook %s failed: %s", rule.name, cause)
