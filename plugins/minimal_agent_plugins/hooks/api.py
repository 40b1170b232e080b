"""The events that rules react to, for plugins that emit them or listen.

Say `requires = ["hooks"]`, declare kinds in `register_event_kinds`, and take `Events` in a constructor.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import translate
from typing import Any, ClassVar, Protocol

from attrs import asdict, field, frozen

from minimal_agent import ConfigError, Context, SessionView
from minimal_agent.config import Config
from minimal_agent.errors import suggestion
from minimal_agent.plugins import PluginSet
from minimal_agent.session import Origin
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.server.live.api import driver_of

__all__ = [
    "EventKind",
    "EventKinds",
    "Events",
    "HookEvent",
    "Matcher",
    "PipelineLauncher",
    "PipelineNames",
    "stable_id",
]

GLOBBED = ("path", "uri")
"""Fields that are matched by glob. All others are matched by equality."""


@frozen
class HookEvent:
    """Something that happened, which rules can react to."""

    name: str
    fields: Mapping[str, Any] = field(factory=dict)
    """JSON values. A `path` is relative to the workspace, with forward slashes."""
    origin: Origin = "hook"
    """Of the messages that it leads to. The loop valve counts turns whose origin is "hook"."""
    paced: bool = False
    """Its source limits its own rate, so the valve leaves out the turns that it starts."""
    id: str | None = None
    """With one, its rules act once, whatever crashes and however often it is emitted. Emit such an
    event only while the session is held, as in a step's `signalled`.
    """
    outside: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    """The fields that hold a stranger's text, which reaches a model only in a fence."""

    def stored(self, session: SessionView) -> dict[str, Any]:
        """For the journal. `HookEvent(**stored)` reads it back."""
        return asdict(self, recurse=False) | {"fields": redacted(dict(self.fields), session)}


def stable_id(*parts: object) -> str:
    """The same for the same plain values, in any process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def redacted(value: Any, session: SessionView) -> Any:
    """A JSON value as the session's context would keep it. A plain one is not asked, to save time."""
    live = None if session.agent_id else driver_of(session)
    if live and type(live.session.context).add is Context.add:
        return value
    return session.redact_json(value)


@frozen
class EventKind:
    """The name of an event, and the fields that a rule may match on."""

    name: str
    fields: tuple[str, ...] = ()


BUILT_IN = (
    EventKind("session_start", ("resumed",)),
    EventKind("session_end"),
    EventKind("turn_start", ("origin",)),
    EventKind("turn_end", ("origin", "status", "text")),
    EventKind("before_tool", ("tool", "args", "path")),
    EventKind("after_tool", ("tool", "args", "path", "result")),
)


class EventKinds:
    """What the selected plugins return from `register_event_kinds`: `EventKind`s, or functions that
    take a `Config` and return some. Such a function must not itself call `under`.
    """

    lifetime: ClassVar[str] = "process"

    def __init__(self, plugins: PluginSet) -> None:
        self._plugins = plugins

    def under(self, config: Config) -> dict[str, EventKind]:
        """Every kind of event under these settings, by name."""
        kinds = list(BUILT_IN)
        for each in self._plugins.collect("register_event_kinds"):
            kinds += each(config) if callable(each) else [each]
        return {kind.name: kind for kind in kinds}


@frozen
class Matcher:
    """Says whether an event matches a rule, when called with it. Make one with `checked`."""

    on: str
    equal: tuple[tuple[str, Any], ...] = ()
    globs: tuple[tuple[str, re.Pattern[str]], ...] = ()

    @classmethod
    def checked(
        cls, on: str, match: Mapping[str, Any], kinds: Mapping[str, EventKind], where: str
    ) -> "Matcher":
        """`where` is the file and key for errors, such as "config.toml: hooks.rules.0"."""
        kind = kinds.get(on.strip()) or kinds.get(on.strip().lower())
        if kind is None:
            raise ConfigError(f"{where}.on: there is no event {on!r}. {suggestion(on, kinds)}")
        equal, globs = [], []
        for written, wanted in match.items():
            name = written if written in kind.fields else written.lower()
            if name not in kind.fields:
                hint = suggestion(name, kind.fields) if kind.fields else "It has none."
                raise ConfigError(f"{where}.match: {kind.name} has no field {written!r}. {hint}")
            if name not in GLOBBED:
                equal.append((name, wanted))
            elif isinstance(wanted, str):
                globs.append((name, _glob(wanted)))
            else:
                raise ConfigError(f'{where}.match.{name} must be a glob, such as "src/**/*.py".')
        return cls(kind.name, tuple(equal), tuple(globs))

    def __call__(self, event: HookEvent) -> bool:
        if event.name != self.on:
            return False
        value = event.fields.get
        return all(value(name) == wanted for name, wanted in self.equal) and all(
            isinstance(text := value(name), str) and glob.match(text) for name, glob in self.globs
        )


def _glob(pattern: str) -> re.Pattern[str]:
    """As in `fnmatch`, so `*` crosses slashes; `**/` also stands for no folder at all."""
    forms = [""]
    *heads, tail = pattern.removeprefix("./").split("**/", 4)
    for head in heads:
        forms = [form + head + folders for form in forms for folders in ("", "*/")]
    return re.compile("|".join(translate(form + tail) for form in forms))


class Events:
    """One session's events. The rules are one of its listeners."""

    lifetime: ClassVar[str] = "session"

    def __init__(self) -> None:
        self._listeners: dict[Callable[[HookEvent], None], Callable[[], None] | None] = {}

    def listen(
        self, listener: Callable[[HookEvent], None], record: Callable[[], None] | None = None
    ) -> Callable[[], None]:
        """Have a quick function called with each event. It may emit. Call the result to stop.

        `record` is called once after a batch that must not be lost, while the session is still held.
        """
        self._listeners[listener] = record
        return lambda: self._listeners.__delitem__(listener)

    def listeners(self, *, but: object = None) -> list[Callable[[HookEvent], None]]:
        """All that listen, except `but`."""
        return [listener for listener in self._listeners if listener != but]

    def emit(self, *events: HookEvent, but: object = None) -> None:
        """Never waits or fails. Actions run as the session's tasks, so `live.idle()` waits for them."""
        for event in events:
            for listener in self.listeners(but=but):
                _tell(event.name, listener, event)
        if any(event.id for event in events):
            for record in [each for each in self._listeners.values() if each]:
                _tell(events[0].name, record)


def _tell(name: str, listener: Callable[..., None], *args: HookEvent) -> None:
    try:
        listener(*args)
    except Exception:
        log.exception("A listener failed on %s.", name)


class PipelineNames(Protocol):
    """An optional process service, by which a rule's `pipeline` is checked as it is loaded."""

    def names(self, config: Config) -> Iterable[str]:
        """The pipelines under these settings, which a reload may not have accepted yet. It may block."""


class PipelineLauncher(Protocol):
    """An optional session service, which carries out a rule's `pipeline`."""

    async def launch(self, name: str, input: Mapping[str, Any], event: HookEvent) -> None:
        """Start it in the background, once for the event's `id`. Its result is posted to the inbox, with
        the event's `origin` and `paced`.

        `input` is the event's fields, with `event` (its name) and `session_id`.
        """
