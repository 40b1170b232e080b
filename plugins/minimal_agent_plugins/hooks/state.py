"""What the journal keeps of a session's hooks."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from attrs import define, field

from minimal_agent.session import State

from .api import EventKind, HookEvent, Matcher
from .config import RuleConfig
from .echoes import ProgramRun
from .rules import SESSION, Rule


class SessionRules(State):
    """Those that the model added. Each record has the origin of its turn."""

    name = "hooks.rule"

    def reset(self) -> None:
        self.rules: dict[str, Rule] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if "remove" in data:
            self.rules.pop(data["remove"], None)
            return
        # With the fields that it was checked against, since its event's plugin may be gone.
        config = RuleConfig.model_validate(data["rule"])
        kinds = {config.on: EventKind(config.on, tuple(data["fields"]))}
        rule = Rule.of(config, Matcher.checked(config.on, config.match, kinds, SESSION), SESSION)
        self.rules[rule.name] = rule

    def moved(self) -> None:
        """A session that came in a clone brings no program of its own."""
        self.rules = {name: rule for name, rule in self.rules.items() if not rule.config.exec}


@define
class PendingEvent:
    event: HookEvent
    session: str | None
    """By which a fork knows that the work is not its own."""
    rules: list[str]
    started: set[str] = field(factory=set)
    """The rules whose programs may have run."""


class Backlog(State):
    """The events whose rules have not all acted yet."""

    name = "hooks.event"
    rewinds = False  # or a rewind would run a program again

    def reset(self) -> None:
        self.pending: dict[str, PendingEvent] = {}
        self.seen: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        id = data["id"]
        if "rules" in data:
            self.seen.add(id)
            if data["rules"]:
                event = HookEvent(**data["event"])
                self.pending[id] = PendingEvent(event, data["session"], list(data["rules"]))
        elif "started" in data:
            self.pending[id].started.add(data["started"])
        else:
            self.pending[id].rules.remove(data["done"])
            if not self.pending[id].rules:
                del self.pending[id]


class ProgramRuns(State):
    """The last programs that file changes set off, for a session that moves between processes."""

    name = "hooks.run"
    rewinds = False

    def reset(self) -> None:
        self.runs: deque[ProgramRun] = deque(maxlen=100)

    def apply(self, data: Mapping[str, Any]) -> None:
        self.runs.append(ProgramRun(**data))


class Switches(State):
    name = "hooks.switch"
    rewinds = False

    def reset(self) -> None:
        self.off: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        (self.off.discard if data["on"] else self.off.add)(data["rule"])


class HookTurns(State):
    """Since the last human turn."""

    name = "hooks.turns"
    rewinds = False

    def reset(self) -> None:
        self.count = self.extensions = 0
        self.last = ""
        """The message that started the last one, so that a resumed turn counts once."""
        self.shut = False

    def apply(self, data: Mapping[str, Any]) -> None:
        match data["op"]:
            case "turn":
                self.count, self.last = self.count + 1, data["id"]
            case "extend":
                self.extensions += 1
            case "shut":
                self.shut = True
            case "human":
                self.reset()
