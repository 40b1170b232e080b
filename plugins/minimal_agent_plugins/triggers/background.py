"""Keeps the watch and the jobs in step with the settings, for as long as a front end runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from minimal_agent import Agent, ConfigError
from minimal_agent.config import Config, Current
from minimal_agent.plugins import PluginSet

from .api import Register, Scheduler
from .config import PLAN, Plan, tables

if TYPE_CHECKING:
    from minimal_agent.live import Host

    from .delivery import Delivery

POLL_SECONDS = 1.0
RETRY_SECONDS = 10

Work = Callable[[], Coroutine[Any, Any, None]]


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
    async def running(self, host: "Host") -> AsyncIterator[None]:
        from .delivery import Delivery

        plan = await asyncio.to_thread(self._current.get, PLAN)
        self.deliveries[host] = delivery = Delivery(host, self._current, self._register)
        tasks: dict[object, asyncio.Task[None]] = {}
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

    async def _follow(
        self, plan: Plan, delivery: "Delivery", tasks: dict[object, "asyncio.Task[None]"]
    ) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # A server may see no turn for days, so an edit to our own table does not wait for one.
            if not any(live.busy and not delivery.host.runner for live in delivery.host.sessions):
                await self._reload()
            if plan is not (plan := self._current.get(PLAN)):
                await self._apply(plan, delivery, tasks)

    async def _reload(self) -> None:
        try:
            config = self._current.config
            if self._reloads and _said(await asyncio.to_thread(config.fresh)) != _said(config):
                await self._current.reload()
            self._reported = None
        except ConfigError as error:
            if self._reported != str(error):
                logging.getLogger("minimal_agent").warning("Nothing was reloaded. %s", error)
            self._reported = str(error)

    async def fire(self, host: "Host", agent: str, identity: str, due: float) -> None:
        from .cron import fire
        from .delivery import Delivery

        await self._reload()  # a worker follows no edits between turns
        plan = await asyncio.to_thread(self._current.get, PLAN)
        job = next((each for each in plan.jobs.values() if each.identity == identity), None)
        if job is None:
            raise ConfigError(f"This process's settings have no such job, or do not trust it: {identity}.")
        await fire(job, agent, due, Delivery(host, self._current, self._register))

    async def _apply(
        self, plan: Plan, delivery: "Delivery", tasks: dict[object, "asyncio.Task[None]"]
    ) -> None:
        """What has not changed keeps running."""
        wanted: dict[object, tuple[str, Work, asyncio.Event | None]] = {}
        jobs = {job: agent for job in plan.jobs.values() if (agent := delivery.agent_of(job))}
        if self._scheduler:
            for name, each in delivery.host.agents.items():
                if each.runtime.current is self._current:
                    own = tuple(job for job in jobs if jobs[job] == name)
                    wanted[name, own] = (
                        "scheduling of cron jobs",
                        partial(self._scheduler.keep, name, own),
                        None,
                    )
        else:
            for job, agent in jobs.items():
                from .cron import run_job

                wanted[job] = f"cron job {job.name}", partial(run_job, job, agent, delivery), None
        for folders in (True, False) if plan.watch else ():
            from .watch import run_watch

            begun = asyncio.Event()
            work = partial(run_watch, plan, delivery, begun, folders=folders)
            wanted[plan.watch, plan.debounce, folders] = "file watch", work, begun
        await _stop([tasks.pop(key) for key in tasks.keys() - wanted.keys()])
        for key in wanted.keys() - tasks.keys():
            tasks[key] = asyncio.create_task(_keep_up(*wanted[key]))
            if ready := wanted[key][2]:
                await ready.wait()


def triggers_of(agent: Agent) -> Triggers | None:
    found = (each for _, each in agent.runtime.shared_components("register_background"))
    return next((each for each in found if isinstance(each, Triggers)), None)


async def fire_job(host: "Host", agent: str, identity: str, due: float) -> None:
    if not (triggers := triggers_of(host.agents[host.name_of(agent)])):
        raise ConfigError(f"The 'triggers' plugin is not selected here, so this job cannot run: {identity}.")
    await triggers.fire(host, agent, identity, due)


def _said(config: Config) -> list[object]:
    return [(layer.trusted, table) for layer, table in tables(config)]


async def _keep_up(name: str, work: Work, begun: asyncio.Event | None) -> None:
    reported = None
    while True:
        try:
            return await work()
        except Exception as error:
            if reported != str(error):
                logging.getLogger("minimal_agent").warning("The %s failed, and is retried: %s", name, error)
            reported = str(error)
        if begun:
            begun.set()
        await asyncio.sleep(RETRY_SECONDS)


async def _stop(tasks: list["asyncio.Task[None]"]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
