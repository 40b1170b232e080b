"""Keeps the watch and the jobs in step with the settings, for as long as a front end runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.config import Config, Current
from minimal_agent.plugins import PluginSet

from .audience import Audience
from .config import PLAN, Plan, tables

if TYPE_CHECKING:
    from minimal_agent.live import Host

    from .delivery import Delivery

POLL_SECONDS = 1.0
RETRY_SECONDS = 10

Work = Callable[[], Coroutine[Any, Any, None]]


class Triggers:
    lifetime = "process"

    def __init__(self, current: Current, audience: Audience, plugins: PluginSet) -> None:
        self._current = current
        self._audience = audience
        self._reloads = "reload" in plugins.names
        self.deliveries: dict[Host, Delivery] = {}

    @asynccontextmanager
    async def running(self, host: "Host") -> AsyncIterator[None]:
        from .delivery import Delivery

        plan = await asyncio.to_thread(self._current.get, PLAN)
        self.deliveries[host] = delivery = Delivery(host, self._current, self._audience)
        tasks: dict[object, asyncio.Task[None]] = {}
        try:
            await _apply(plan, delivery, tasks)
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
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # A server may see no turn for days, so an edit to our own table does not wait for one.
            if self._reloads and not any(live.busy for live in delivery.host.sessions):
                try:
                    config = self._current.config
                    if _said(await asyncio.to_thread(config.fresh)) != _said(config):
                        await self._current.reload()
                    reported = None
                except ConfigError as error:
                    if reported != str(error):
                        logging.getLogger("minimal_agent").warning("Nothing was reloaded. %s", error)
                    reported = str(error)
            if plan is not (plan := self._current.get(PLAN)):
                await _apply(plan, delivery, tasks)


def _said(config: Config) -> list[object]:
    return [(layer.trusted, table) for layer, table in tables(config)]


async def _apply(plan: Plan, delivery: "Delivery", tasks: dict[object, "asyncio.Task[None]"]) -> None:
    """What has not changed keeps running."""
    wanted: dict[object, tuple[str, Work, asyncio.Event | None]] = {}
    for job in filter(delivery.agent_of, plan.jobs.values()):
        from .cron import run_job

        wanted[job] = f"cron job {job.name}", partial(run_job, job, delivery), None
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
