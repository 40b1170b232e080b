"""`[[composers.rules]]`, checked whole."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from attrs import frozen
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from minimal_agent import ConfigError
from minimal_agent.config import ADD, Config, Current, Loader
from minimal_agent.errors import suggestion
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding
from minimal_agent_plugins.hooks.api import EventKind, EventKinds, HookEvent, Matcher, stable_id

PREFIX = "composed:"
MAX_EVENTS = MAX_KEYS = 1000
MAX_COMPOSERS = 200
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"(\d*\.?\d+) *(ms|[smhd])?", value.strip().lower())):
        raise ValueError('give seconds, or a time such as "500ms", "30s", "5m", "2h" or "1d"')
    return float(found[1]) * _UNITS[found[2] or "s"]


class Input(BaseModel, defer_build=True):
    on: str
    match: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"on": value} if isinstance(value, str) else value


class Rule(BaseModel, defer_build=True):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    op: Literal["any", "all", "correlate_by", "seq", "count", "window", "debounce", "deadline"]
    inputs: list[Input] = []
    on: Input | None = None
    until: Input | None = None
    correlate_by: str | None = None
    count: Annotated[int, Field(ge=1, le=MAX_EVENTS)] | None = None
    ttl: Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds)] = 300
    capacity: Annotated[int, Field(ge=1, le=MAX_KEYS)] | None = None
    drop: Literal["oldest", "newest"] = "oldest"

    @model_validator(mode="after")
    def _fits_its_op(self) -> Self:
        if bool(self.inputs) == bool(self.on):
            raise ValueError("give either `inputs`, or `on` for a single input")
        for op, key in (("deadline", "until"), ("count", "count"), ("correlate_by", "correlate_by")):
            if self.op == op and getattr(self, key) is None:
                raise ValueError(f"the op {op} needs `{key}`")
            if self.op != op and key != "correlate_by" and getattr(self, key) is not None:
                raise ValueError(f"`{key}` is only for the op {op}")
        return self

    def sources(self) -> dict[str, Input]:
        """Each input by its key in the file, with `until` last."""
        named = {f"inputs.{number}": each for number, each in enumerate(self.inputs)}
        return named | {key: each for key, each in (("on", self.on), ("until", self.until)) if each}


class ComposersConfig(BaseModel, defer_build=True):
    rules: Annotated[list[Any], ADD] = []
    """Checked a layer at a time, so that an error names its own file."""


class OneLayer(BaseModel, defer_build=True):
    rules: list[Rule] = []


@frozen
class Composer:
    rule: Rule
    inputs: tuple[Matcher, ...]
    until: Matcher | None
    shape: str
    """What is pending is kept while this stays the same. A deadline keeps its clocks through any edit."""

    @property
    def matchers(self) -> tuple[Matcher, ...]:
        return (*self.inputs, self.until) if self.until else self.inputs

    def wants(self, event: HookEvent) -> bool:
        return any(matches(event) for matches in self.matchers)


def _written(config: Config) -> dict[str, tuple[str, Rule]]:
    """By event name, each with its file and key."""
    found: dict[str, tuple[str, Rule]] = {}
    for layer in config.layers if config.table("composers", ComposersConfig).rules else ():
        for number, rule in enumerate(Config([layer]).table("composers", OneLayer).rules):
            where, event = f"{layer.name}: composers.rules.{number}", PREFIX + rule.name
            if event in found:
                raise ConfigError(f"{where}.name: {rule.name!r} is taken by {found[event][0]}.")
            if len(found) == MAX_COMPOSERS:
                raise ConfigError(f"{where}: the limit is {MAX_COMPOSERS} composers.")
            found[event] = where, rule
    return found


def event_kinds(config: Config) -> list[EventKind]:
    return [EventKind(name, ("inputs", "correlation_key")) for name in _written(config)]


def _checked(where: str, rule: Rule, kinds: Mapping[str, EventKind]) -> Composer:
    matchers = []
    for key, each in rule.sources().items():
        matchers.append(matcher := Matcher.checked(each.on, each.match, kinds, f"{where}.{key}"))
        field, fields = (rule.correlate_by or "").partition(".")[0], kinds[matcher.on].fields
        if rule.correlate_by and field not in fields and not matcher.on.startswith(PREFIX):
            raise ConfigError(
                f"{where}.correlate_by: {matcher.on} has no field {field!r}. {suggestion(field, fields)}"
            )
    until = matchers.pop() if rule.until else None
    # Sessions store the shape, and in it a capacity of 10 is written as none.
    written = rule.model_dump_json(exclude_defaults=True, exclude={"capacity": rule.capacity == 10})
    shape = rule.op if rule.op == "deadline" else stable_id(written)[:8]
    return Composer(rule, tuple(matchers), until, shape)


def load(config: Config, kinds: EventKinds) -> dict[str, Composer]:
    written = _written(config)
    known = kinds.under(config) if written else {}
    composers = {event: _checked(where, rule, known) for event, (where, rule) in written.items()}
    graph = {event: [matcher.on for matcher in each.matchers] for event, each in composers.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise ConfigError(
            f"{written[cycle[0]][0]}: these composers feed each other in a cycle: {' -> '.join(cycle)}."
        ) from None
    return {each.rule.name: each for each in composers.values()}


class Definitions:
    lifetime = "process"

    def __init__(self, current: Current, kinds: EventKinds) -> None:
        self._current = current
        self._loader = Loader("composers", lambda config: load(config, kinds))

    def get(self) -> dict[str, Composer]:
        """By name. It is the same object until a reload changes it."""
        return self._current.get(self._loader)

    def running(self, host: object) -> nullcontext[None]:
        self.get()  # a front end does not start with a bad composer
        return nullcontext()


def check(runtime: Runtime) -> list[Finding]:
    """For `minimal-agent doctor`."""
    try:
        names = ", ".join(runtime.service(Definitions).get())
    except ConfigError as error:
        return [Finding("error", "composers", str(error))]
    return [Finding("ok", "composers", names)] if names else []
