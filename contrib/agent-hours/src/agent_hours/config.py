"""The [hours] table."""

from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, Field, field_validator

from minimal_agent.config import Config

from .windows import Window, parse


class HoursConfig(BaseModel):
    open: list[str] | None = Field(default=None, min_length=1, max_length=100)
    timezone: str | None = None

    @field_validator("open", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if isinstance(value, list):
            return [entry for entry in value if str(entry).strip()]
        return [value] if isinstance(value, str) else value

    @field_validator("open")
    @classmethod
    def _readable(cls, entries: list[str] | None) -> list[str] | None:
        for entry in entries or ():
            parse(entry)
        return entries

    @field_validator("timezone")
    @classmethod
    def _known(cls, written: str) -> str:
        name = written.strip().replace(" ", "_")
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            if found := {zone.lower(): zone for zone in available_timezones()}.get(name.lower()):
                return found
        raise ValueError(f"{written!r} is not a time zone. Use a name such as Europe/Berlin")

    @cached_property
    def windows(self) -> list[Window]:
        return [window for entry in self.open or () for window in parse(entry)]

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone) if self.timezone else None)

    def allows(self, moment: datetime) -> bool:
        local = self.local(moment)
        return self.open is None or any(window.holds(local) for window in self.windows)


def schedules(config: Config) -> list[HoursConfig]:
    """The user's schedule, and one for each layer that may only narrow it. A call must fit all.

    `Narrow` compares one key at a time, but hours mean something only together with their zone.
    """
    layers = [layer for layer in config.layers if "hours" in layer.values]
    free = [layer for layer in layers if layer.trusted and not layer.narrows]
    bound = [layer for layer in layers if layer not in free]
    return [Config([*free, *bound[:count]]).table("hours", HoursConfig) for count in range(len(bound) + 1)]
