"""Keeps the watch and the jobs in step with the settings, for as long as a front end runs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from attrs import frozen

from minimal_agent import Agent, ConfigError
from minimal_agent.config import Config, Current
from minimal_agent.plugins import PluginSet
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.server.live.api import Host

from .api import Register, Scheduler
from .config import PLAN, ConfiguredTriggers
from .cron import fire, run_job
from .delivery import Delivery

POLL_SECONDS = 1.0
RETRY_SECONDS = 10

Running = dict[object, asyncio.Task[None]]
"""By the settings that each was started from."""


@frozen
class BackgroundWork:
    name: str
    settings: object
    work: Callable[[], Coroutine[Any, Any, None]]
    begun: asyncio.Event | None = None
    """Waited for, where nothing may be missed from the start."""


class Triggers:
    lifetime = "process"

    def __init__(
        self, current: Current, register: Register, plugins: PluginSet, scheduler: Scheduler | None = None
    ) -> None:
        self._current = current
        self._register = register
        self._scheduler = scheduler
        self._reloads = "reload" in plugins.names
        self._reported: str | None = None
        self.deliveries: dict[Host, Delivery] = {}

    @asynccontextmanager
    async def running(self, host: Host) -> AsyncIterator[None]:
        plan = await asyncio.to_thread(self._current.get, PLAN)
        self.deliveries[host] = delivery = Delivery(host, self._current, self._register)
        tasks: Running = {}
        try:
            await self._apply(plan, delivery, tasks)
            following = asyncio.create_task(self._follow(plan, delivery, tasks))
            try:
                yield
            finally:
                await _stop([following])
        finally:
            del self.deliveries[host]
            await _stop(list(tasks.values()))

    async def _follow(self, plan: ConfiguredTriggers, delivery: Delivery, tasks: Running) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # A server may see no turn for days, so an edit to our own table does not wait for one.
            if not any(live.busy and not delivery.host.runner for live in delivery.host.sessions):
                await self._reload()
            if (latest := self._current.get(PLAN)) is not plan:
                plan = latest
                await self._apply(plan, delivery, tasks)

    async def _reload(self) -> None:
        try:
            config = self._current.config
            if self._reloads and _written(await asyncio.to_thread(config.fresh)) != _written(config):
                await self._current.reload()
            self._reported = None
        except ConfigError as error:
            if self._reported != str(error):
                log.warning("Nothing was reloaded. %s", error)
            self._reported = str(error)

    async def fire(self, host: Host, agent: str, identity: str, due: float) -> None:
        await self._reload()  # a worker follows no edits between turns
        plan = await asyncio.to_thread(self._current.get, PLAN)
        job = next((each for each in plan.jobs.values() if each.identity == identity), None)
        if job is None:
            raise ConfigError(f"This process's settings have no such job, or do not trust it: {identity}.")
        await fire(job, agent, due, Delivery(host, self._current, self._register))

    async def _apply(self, plan: ConfiguredTriggers, delivery: Delivery, tasks: Running) -> None:
        """What has not changed keeps running."""
        works = [*self._cron_work(plan, delivery), *_watch_work(plan, delivery)]
        wanted = {each.settings: each for each in works}
        await _stop([tasks.pop(key) for key in tasks.keys() - wanted.keys()])
        for key in wanted.keys() - tasks.keys():
            tasks[key] = asyncio.create_task(_retry_until_done(wanted[key]))
            if begun := wanted[key].begun:
                await begun.wait()

    def _cron_work(self, plan: ConfiguredTriggers, delivery: Delivery) -> Iterator[BackgroundWork]:
        jobs = {job: agent for job in plan.jobs.values() if (agent := delivery.agent_of(job))}
        if not self._scheduler:
            for job, agent in jobs.items():
                yield BackgroundWork(f"cron job {job.name}", job, partial(run_job, job, agent, delivery))
            return
        for name, each in delivery.host.agents.items():
            if each.runtime.current is self._current:
                own = tuple(job for job in jobs if jobs[job] == name)
                keep = partial(self._scheduler.keep, name, own)
                yield BackgroundWork("scheduling of cron jobs", (name, own), keep)


def _watch_work(plan: ConfiguredTriggers, delivery: Delivery) -> Iterator[BackgroundWork]:
    if not plan.watch:
        return
    from .watch import run_watch

    for folders in (True, False):
        begun = asyncio.Event()
        work = partial(run_watch, plan, delivery, begun, folders=folders)
        yield BackgroundWork("file watch", (plan.watch, plan.debounce, folders), work, begun)


def triggers_of(agent: Agent) -> Triggers | None:
    found = (each for _, each in agent.runtime.shared_components("register_background"))
    return next((each for each in found if isinstance(each, Triggers)), None)


def _written(config: Config) -> list[object]:
    return [(each.trusted, each.values["triggers"]) for each in config.layers if "triggers" in each.values]


async def _retry_until_done(background: BackgroundWork) -> None:
    reported = None
    while True:
        try:
            return await background.work()
        except Exception as error:
            if reported != str(error):
                log.warning("The %s failed, and is retried: %s", background.name, error)
            reported = str(error)
        if background.begun:
            background.begun.set()
        await asyncio.sleep(RETRY_SECONDS)


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
