"""What the journal keeps of a session's hooks."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.session import State

from .api import EventKind, Matcher
from .config import RuleConfig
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
