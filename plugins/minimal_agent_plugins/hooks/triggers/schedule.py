"""When a cron line is next due."""

import math
from datetime import datetime, tzinfo

from attrs import frozen

from minimal_agent import ConfigError
from minimal_agent.errors import suggestion

LATE_SECONDS = 60
"""An occurrence that is later than this is skipped."""


@frozen
class Schedule:
    line: str
    zone: tzinfo

    @classmethod
    def checked(cls, line: str, zone: str | None, now: float, where: str) -> "Schedule":
        from cronsim import CronSimError

        if len(line.split()) != 5:
            raise ConfigError(
                f"{where}.schedule: {line!r} must have 5 fields (minute, hour, day, month, weekday), "
                'such as "0 9 * * mon-fri".'
            )
        schedule = cls(line, _zone(zone, where))
        try:
            if schedule.after(now) == math.inf:
                raise CronSimError("That day never comes")
        except CronSimError as error:
            raise ConfigError(f"{where}.schedule: {line!r} is not valid. {error}.") from None
        return schedule

    def after(self, now: float) -> float:
        from cronsim import CronSim

        times = (each.timestamp() for each in CronSim(self.line, datetime.fromtimestamp(now, self.zone)))
        # In an hour that is repeated, cronsim can name a time from its first pass.
        return next((each for each in times if each > now), math.inf)


def _zone(name: str | None, where: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    from tzlocal import get_localzone

    try:
        return ZoneInfo(name.strip()) if name else get_localzone()
    except (LookupError, ValueError, OSError):
        if name is None:
            raise ConfigError(f"{where}.timezone: this machine's time zone is unknown. Give one.") from None
    known = {each.lower(): each for each in available_timezones()}
    if found := known.get(name.strip().lower()):
        return ZoneInfo(found)
    hint = suggestion(name, known.values())
    hint = hint if len(hint) < 100 else 'Write it like "Europe/Paris".'
    raise ConfigError(f"{where}.timezone: there is no time zone {name!r}. {hint}")
