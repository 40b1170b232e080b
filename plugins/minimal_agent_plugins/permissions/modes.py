"""The mode that a person chose for a session, within what the settings allow."""

from collections.abc import Mapping
from typing import Any

from attrs import define

from minimal_agent import ConfigError, SessionView
from minimal_agent.agent import TurnStep
from minimal_agent.session import Inbox, State

from .config import STRICTEST_FIRST, Mode, PermissionsConfig, stricter

MEANINGS: Mapping[Mode, str] = {
    "read-only": "Nothing is changed",
    "plan": "Nothing is changed until you approve a plan",
    "ask": "Asks before it changes anything",
    "auto": "Edits and sandboxed commands go ahead",
}
FOR_THE_MODEL: Mapping[Mode, str] = {
    "read-only": "The mode is now read-only: read and answer, and change nothing.",
    "plan": "The mode is now plan: explore, change nothing, and then give your plan to present_plan. "
    "You can write once the user approves it.",
    "ask": "The mode is now ask: you can make changes, and the user is asked to approve them.",
    "auto": "The mode is now auto: edits in the workspace and sandboxed commands need no approval.",
}


def available_modes(config: PermissionsConfig, owner: str | None) -> tuple[Mode, ...]:
    """Those that may be chosen in a session of this owner's, strictest first."""
    # The default is nobody's limit: who is at the terminal could as well have passed --mode.
    widest: Mode = config.mode if "mode" in config.model_fields_set or owner else "auto"
    if config.mode == "plan":
        widest = "ask"  # a plan must lead somewhere
    return STRICTEST_FIRST[: STRICTEST_FIRST.index(widest) + 1]


class ChosenMode(State):
    """A rewind leaves it alone, since it is the person's choice and no part of the conversation."""

    name = "permissions.mode"
    rewinds = False

    def reset(self) -> None:
        self.mode: Mode | None = None
        self.chosen_in: str | None = None
        """The session's id. A fork copies the records, and must not get more rights with them."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self.mode, self.chosen_in = data["mode"], data["session"]

    def moved(self) -> None:
        self.chosen_in = None


class ToldMode(State):
    """What the model has been told on this branch."""

    name = "permissions.told"

    def reset(self) -> None:
        self.mode: Mode | None = None
        self.has_planned = False

    def apply(self, data: Mapping[str, Any]) -> None:
        self.mode = data["mode"]
        self.has_planned |= self.mode == "plan"


@define(eq=False)
class Modes:
    """Reads and changes a session's mode. A change holds from the next tool call on."""

    lifetime = "session"

    _config: PermissionsConfig
    _session: SessionView
    _own: ChosenMode

    @property
    def current(self) -> Mode:
        """The mode that holds now."""
        return self.under(self._config)

    @property
    def chosen(self) -> Mode | None:
        """What the person last chose, if they have."""
        return self._state.mode

    @property
    def available(self) -> tuple[Mode, ...]:
        """Those that may be chosen, strictest first."""
        return available_modes(self._config, self._session.owner)

    def under(self, config: PermissionsConfig) -> Mode:
        """The mode that would hold under these settings."""
        state = self._state
        if state.mode is None:
            return config.mode
        is_own = state.chosen_in is not None and state.chosen_in == self._session.id
        widest = available_modes(config, self._session.owner)[-1]
        return stricter(state.mode, widest if is_own else config.mode)

    async def set(self, name: str) -> None:
        """Raises `ConfigError` for a mode that is not available."""
        if name not in STRICTEST_FIRST:
            raise ConfigError(f"There is no mode {name[:80]!r}. Use one of: {', '.join(self.available)}.")
        if name not in self.available:
            if self._session.owner:
                raise ConfigError(f"This service does not allow the mode {name}.")
            raise ConfigError(
                f"The settings or --mode allow no more than {self.available[-1]}. Restart with --mode {name}."
            )
        async with self._session.root.held():
            self._state.record(mode=name, session=self._session.id)

    async def cycle(self) -> Mode:
        """Go from ask to auto, to plan and round again, and return the new mode."""
        order: list[Mode] = [each for each in ("ask", "auto", "plan") if each in self.available]
        if order:
            await self.set(
                order[(order.index(self.current) + 1) % len(order) if self.current in order else 0]
            )
        return self.current

    @property
    def _state(self) -> ChosenMode:
        return self._session.root.state(ChosenMode) if self._session.agent_id else self._own


@define(eq=False)
class ModeNotes(TurnStep):
    """Tells the model of a change in a message, which leaves the prompt and its cache as they are."""

    lifetime = "session"

    _config: PermissionsConfig
    _modes: Modes
    _told: ToldMode
    _session: SessionView
    _inbox: Inbox

    async def before_run(self) -> None:
        mode = self._modes.current
        known = self._told.mode or (None if self._config.mode == "plan" else self._config.mode)
        if mode != known and not self._session.agent_id:
            self._inbox.note(FOR_THE_MODEL[mode])
            self._told.record(mode=mode)
