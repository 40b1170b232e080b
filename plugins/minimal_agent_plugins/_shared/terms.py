"""A turn that is taken up again is held to the settings that it began under, as well as to today's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from minimal_agent.config import Current
from minimal_agent.session import Inbox, SessionView, State

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

__all__ = ["TurnTerms", "apply_flags"]

_DEFAULTS: Mapping[str, Any] = {}


class _Recorded(State):
    """The latest turn's settings by table, without those that were at their defaults."""

    name = "turn.terms"

    def reset(self) -> None:
        self.tables: dict[str, Mapping[str, Any]] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.tables.update({table: dict(values) for table, values in data.items()})


class TurnTerms:
    """Call `begin` from `before_run`, and enforce what `kept` returns."""

    lifetime = "session"

    def __init__(self, recorded: _Recorded, session: SessionView, inbox: Inbox, current: Current) -> None:
        self._recorded = recorded
        self._session = session
        self._inbox = inbox
        self._current = current
        self._background = False
        self.flags: Mapping[str, Any] | None = None
        """By table, if a person named this session. They replace what its turn began under."""

    def begin(self, table: str, today: Mapping[str, Any]) -> None:
        """Record a new turn's settings, if they differ from the last turn's. Leave defaults out of `today`.

        The table "" is the settings outside any table.
        """
        if self._session.agent_id:
            return  # it passes its parent's gates and guards
        last = self._recorded.tables.get(table, _DEFAULTS)
        if self._session.resumed:
            given = self._given(table)
            unchanged = {key: value for key, value in last.items() if key not in given}
            today = unchanged | {key: value for key, value in today.items() if key in given}
        else:
            self._background = False
        if today != last:
            self._recorded.record(**{table: today})

    def kept(self, table: str) -> Mapping[str, Any] | None:
        """What the work that is being taken up began under, as the same object each time. Otherwise None."""
        session = self._session
        resumed = session.resumed
        if resumed is None:  # between runs
            resumed = self._inbox.turn_id is not None
        if not (resumed or self._background) or session.agent_id:
            return None
        return self._recorded.tables.get(table, _DEFAULTS)

    def hold_background(self) -> None:
        """Work that outlived its turn is being taken up. It keeps that turn's terms until the next turn."""
        self._background = bool(self._session.transcript)

    def explain(self, flag: str | None = None) -> str:
        """For a refusal: where a kept limit came from, and what lifts it."""
        text = "The turn began under that limit, and keeps it. A new message starts under today's settings."
        if flag and not self._session.owner:
            text += f" To lift it for this turn: minimal-agent run --session {self._session.id} {flag}"
        return text

    def _given(self, table: str) -> set[str]:
        # With no front end, the program named the session, and its `config=` stands for the flags.
        flags = (self.flags or {}) if self._session.live else self._current.config.flags
        return {key.lower().replace("-", "_") for key in (flags.get(table, ()) if table else flags)}


async def apply_flags(live: "LiveSession", *, plugins: bool = False) -> None:
    """For a command that was given this session's id. Call it before the turn goes on.

    `plugins` is whether `--plugins` was given, which is the one flag that is not among the settings.
    """
    if terms := await live.session.provide(TurnTerms):
        terms.flags = {**live.agent.runtime.config.flags, "selection": ["left_out"] if plugins else []}
