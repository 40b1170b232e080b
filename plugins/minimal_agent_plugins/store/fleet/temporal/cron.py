"""Cron jobs as Temporal schedules.

Temporal reads cron lines differently: day and weekday must both match, it has no `L` or `#`, and it
skips or repeats what daylight saving does. So a schedule covers every time at which
the job is due, and the worker drops those at which it is not.
"""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.config import Current
from minimal_agent.errors import UnavailableError
from minimal_agent.plugins import configured_folders, packaged_agents
from minimal_agent_plugins.hooks.triggers.api import LATE_SECONDS, Job, Schedule

from .client import Temporal

if TYPE_CHECKING:
    from temporalio import client

_DAY = 86400
_WEEK = 7 * _DAY
_TIMEOUT = timedelta(seconds=10)


class TemporalScheduler:
    lifetime = "process"

    def __init__(self, temporal: Temporal, current: Current) -> None:
        self._temporal = temporal
        self._current = current
        self._made: set[str] = set()
        """Temporal's list of schedules lags behind."""

    async def keep(self, agent: str, jobs: Sequence[Job]) -> None:
        from temporalio.service import RPCError, RPCStatusCode

        config = self._current.config
        ours = f"minimal-agent-cron/{_digest(self._temporal.task_queue, config.workspace or Path.cwd())}/"
        own = f"{ours}{_digest(agent.lower())}/"
        # An agent that is gone from the settings has nobody else to remove its schedules.
        packaged = await asyncio.to_thread(lambda: packaged_agents(configured_folders(config)))
        others = {name.lower() for name in ("default", *config.agent_names, *packaged)} - {agent.lower()}
        theirs = tuple(f"{ours}{_digest(name)}/" for name in others)
        wanted = {own + job.name: job for job in jobs}
        connected = await self._temporal.client()
        try:
            for id, job in wanted.items():
                self._made.add(id)
                await _put(connected, id, await asyncio.to_thread(self._schedule, id, agent, job))
            listed = {each.id async for each in await connected.list_schedules(rpc_timeout=_TIMEOUT)}
            for id in (listed | self._made) - wanted.keys():
                if id.startswith(ours) and not id.startswith(theirs):
                    try:
                        await connected.get_schedule_handle(id).delete(rpc_timeout=_TIMEOUT)
                    except RPCError as error:
                        if error.status is not RPCStatusCode.NOT_FOUND:
                            raise
                    self._made.discard(id)
        except RPCError as error:
            raise UnavailableError(f"Temporal did not take the schedules: {error}") from error

    def _schedule(self, id: str, agent: str, job: Job) -> "client.Schedule":
        from temporalio import client

        from .workflow import CRON

        zone = getattr(job.schedule.zone, "key", "local")
        if zone == "local":
            raise ConfigError(
                f"This machine's time zone has no name. Give the cron job {job.name} a timezone."
            )
        late = timedelta(seconds=LATE_SECONDS)
        about = {"agent": agent, "identity": job.identity, "line": job.schedule.line, "zone": zone}
        spec = covering(job.schedule, time.time())
        first, *rest = spec.calendars
        spec.calendars = [
            replace(first, comment=f"{job.schedule.line[:100]} ({_digest(about, spec)})"),
            *rest,
        ]
        return client.Schedule(
            client.ScheduleActionStartWorkflow(
                CRON,
                about,
                id=id,
                task_queue=self._temporal.task_queue,
                execution_timeout=2 * late,
            ),
            spec,
            client.SchedulePolicy(overlap=client.ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=late),
        )


async def _put(connected: "client.Client", id: str, schedule: "client.Schedule") -> None:
    from temporalio.client import ScheduleAlreadyRunningError, ScheduleUpdate, ScheduleUpdateInput

    def change(old: ScheduleUpdateInput) -> ScheduleUpdate | None:
        # An update can skip an occurrence that falls due just then, so only a change makes one.
        known = old.description.schedule
        if _version(known) == _version(schedule):
            return None
        schedule.state = known.state  # an operator may have paused it
        return ScheduleUpdate(schedule)

    with suppress(ScheduleAlreadyRunningError):
        await connected.create_schedule(id, schedule, rpc_timeout=_TIMEOUT)
        return
    await connected.get_schedule_handle(id).update(change, rpc_timeout=_TIMEOUT)


def _version(schedule: "client.Schedule") -> list[str | None]:
    return [each.comment for each in schedule.spec.calendars[:1]]


def covering(schedule: Schedule, now: float) -> "client.ScheduleSpec":
    from cronsim import CronSim
    from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange, ScheduleSpec

    def calendar(**fields: Iterable[int]) -> ScheduleCalendarSpec:
        ranges: dict[str, Any] = {
            name: [ScheduleRange(each) for each in sorted(set(values))] for name, values in fields.items()
        }
        return ScheduleCalendarSpec(**ranges)

    line = CronSim(schedule.line, datetime.fromtimestamp(now, schedule.zone))
    times = {"minute": line.minutes, "hour": line.hours, "month": line.months}
    # The last day or working day of a month is negative here, and "fri#2" or "5L" is a pair.
    days = [day for each in line.days for day in ([each] if each > 0 else range(26, 32))]
    weekdays = [(each if isinstance(each, int) else each[0]) % 7 for each in line.weekdays]
    if line.day_and:
        found = [calendar(**times, day_of_month=days, day_of_week=weekdays)]
    else:
        found = [calendar(**times, day_of_month=days), calendar(**times, day_of_week=weekdays)]
    # Near a change of the clocks, Temporal's calendars miss times. Its intervals ignore the zone, and
    # clocks change at the same time of the week, so a few weekly ones cover every year.
    phases = set()
    for at, shift in _clock_changes(schedule, now):
        due = at - shift - 1.0
        while (due := schedule.after(due)) <= at + shift:
            phases.add(int(due) % _WEEK)
    weekly = [
        ScheduleIntervalSpec(timedelta(seconds=_WEEK), timedelta(seconds=each)) for each in sorted(phases)
    ]
    return ScheduleSpec(calendars=found, intervals=weekly, time_zone_name=getattr(schedule.zone, "key", None))


def _clock_changes(schedule: Schedule, now: float) -> Iterator[tuple[int, int]]:
    """When and by how many seconds, for the 28 years in which the calendar repeats."""

    def offset(at: int) -> int:
        return int((datetime.fromtimestamp(at, schedule.zone).utcoffset() or timedelta()).total_seconds())

    today = int(now) // _DAY * _DAY
    for day in range(today, today + 28 * 366 * _DAY, _DAY):
        before = offset(day)
        if shift := offset(day + _DAY) - before:
            yield next(at for at in range(day, day + _DAY + 1, 60) if offset(at) != before), abs(shift)


def is_due(schedule: Schedule, at: float) -> bool:
    return schedule.after(at - 1) == at


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
