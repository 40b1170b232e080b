"""The caps in force for one session: the settings', those that it tightened, and a resumed turn's."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.config import Config, Layer
from minimal_agent.session import SessionView, State
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import NOT_CAPS, BudgetConfig
from .ledger import Cap


class Extensions(State):
    """Caps that were extended, for this session only. An extension ends when its cap is changed."""

    name = "budget.extended"
    rewinds = False

    def reset(self) -> None:
        self.granted: Counter[tuple[str, str, float | None]] = Counter()

    def apply(self, data: Mapping[str, Any]) -> None:
        if data.get("ended"):
            self.granted = Counter({each: n for each, n in self.granted.items() if each[0] != data["key"]})
        elif data.get("pins"):
            unpinned = self.granted.pop((data["key"], data["account"], None), 0)
            self.granted[data["key"], data["account"], data["value"]] += unpinned
        else:
            self.granted[data["key"], data["account"], data.get("value")] += 1

    def moved(self) -> None:
        """What another folder's person agreed to does not hold here."""
        self.reset()


class Tightened(State):
    name = "budget.tightened"
    rewinds = False

    def reset(self) -> None:
        self.values: dict[str, float] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.values = {key: value for key, value in {**self.values, **data}.items() if value is not None}


class Caps:
    """The caps in force in a session."""

    def __init__(
        self,
        config: BudgetConfig,
        tightened: Tightened,
        extensions: Extensions,
        terms: TurnTerms,
        session: SessionView,
    ) -> None:
        self._session = session
        self._config = config
        self._tightened = tightened
        self._extensions = extensions
        self._terms = terms
        self._merged: tuple[object, object, BudgetConfig] = None, None, config

    @property
    def own(self) -> Mapping[str, float]:
        """What this session set."""
        return self._tightened.values

    def get(self) -> BudgetConfig:
        """The same object until a cap changes."""
        own, kept = self._tightened.values, self._terms.kept("budget")
        if not (own or kept):
            return self._config
        if self._merged[0] is not own or self._merged[1] is not kept:
            lower: dict[str, float] = {}
            for key, value in [*own.items(), *(kept or {}).items()]:
                # The settings may have been lowered since.
                if key not in NOT_CAPS and not self._widens(key, value):
                    lower[key] = min(value, lower.get(key, value))
            self._merged = own, kept, self._config.model_copy(update=lower)
        return self._merged[2]

    def explain(self, cap: Cap) -> str:
        """What to add to a refusal, if only the turn's beginning has this cap."""
        key = cap.key.removeprefix("budget.")
        kept = (self._terms.kept("budget") or {}).get(key)
        if kept is None or kept != getattr(self.get(), key) or kept == getattr(self._config, key):
            return ""
        return " " + self._terms.explain("--max-cost USD" if key == "run_usd" else None)

    def tighten(self, key: str, value: object) -> None:
        """For this session and its sub-agents. None goes back to the settings."""
        key, cap = parse_cap(key, value)
        if cap is not None and self._widens(key, cap):
            raise ConfigError(
                f"A session can only lower a cap, and the settings have "
                f"budget.{key} = {getattr(self._config, key):.12g}."
            )
        self._extensions.record(key=f"budget.{key}", ended=True)
        self._tightened.record(**{key: cap})

    def granted(self, cap: Cap) -> int:
        """How many times a cap has been extended. That ends when the session is given to an owner."""
        if self._session.owner:
            return 0
        granted = self._extensions.granted
        return granted[cap.key, cap.account, cap.value] + granted[cap.key, cap.account, None]

    def pin(self, cap: Cap) -> None:
        """A stored extension that names no value is taken for one of the cap in force at the next call."""
        if self._extensions.granted[cap.key, cap.account, None]:
            self._extensions.record(key=cap.key, account=cap.account, value=cap.value, pins=True)

    def extended(self, cap: Cap) -> Cap:
        """The cap with its extensions."""
        return cap._replace(value=cap.value * (1 + self.granted(cap)))

    def extend(self, cap: Cap) -> None:
        """Grant a cap's value once more."""
        self._extensions.record(key=cap.key, account=cap.account, value=cap.value)

    def _widens(self, key: str, value: float) -> bool:
        return (most := getattr(self._config, key)) is not None and value > most


def parse_cap(key: str, value: object) -> tuple[str, float | None]:
    """A cap's key and value as a person typed them."""
    key = key.lower().replace("-", "_").removeprefix("budget.")
    if key in NOT_CAPS:
        raise ConfigError(f"budget.{key} is not a cap. Set it under [budget].")
    table = Config([Layer("this session", {"budget": {key: value}})]).table("budget", BudgetConfig)
    return key, getattr(table, key)
