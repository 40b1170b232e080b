"""A session's preferences."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from minimal_agent import SessionView
from minimal_agent.config import Config, Current, Layer, Loader
from minimal_agent.context import Placement
from minimal_agent.session import State

__all__ = ["Preferences", "PreferencesConfig"]


class PreferencesConfig(BaseModel, defer_build=True):
    """The `[preferences]` table."""

    output_language: str | None = Field(None, max_length=40)
    reasoning_display: bool = True
    warn_ratio: float | None = Field(None, gt=0, le=1)
    """Over the budget's own."""


_TABLE = Loader.of_table("preferences", PreferencesConfig)


class SessionPreferences(State):
    name = "preferences.set"
    rewinds = False

    def reset(self) -> None:
        self.values: dict[str, Any] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.values = {key: value for key, value in {**self.values, **data}.items() if value is not None}


class Preferences:
    """The settings' preferences, with this session's own over them."""

    def __init__(self, current: Current, overrides: SessionPreferences) -> None:
        self._current = current
        self._overrides = overrides

    def get(self) -> PreferencesConfig:
        """Those in force."""
        table = self._current.get(_TABLE)
        return table.model_copy(update=self._overrides.values) if self._overrides.values else table

    def set(self, key: str, value: object) -> None:
        """For this session. None goes back to the settings."""
        layer = Layer("this session", {"preferences": {key: value}})
        checked = Config([layer]).table("preferences", PreferencesConfig).model_dump(exclude_unset=True)
        self._overrides.record(**checked or {key.lower().replace("-", "_"): None})


class LanguageSource:
    name = "language"
    placement = Placement.RUN
    stays = True

    def __init__(self, preferences: Preferences) -> None:
        self._preferences = preferences

    async def gather(self, session: SessionView) -> str | None:
        language = self._preferences.get().output_language
        return language and f"Write your replies in {language}."
