"""A process that runs sessions' turns until it is told to stop."""

import asyncio
import math
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import TypeVar

from minimal_agent import Agent, ConfigError, MissingExtraError
from minimal_agent.cli import echo
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins.server.live.api import Host, runner_of

from ..config import FleetConfig
from ..postgres.database import Database
from ..relay.relay import Relay
from ..temporal.client import Temporal
from .drain import Drain

try:
    from temporalio.worker import Worker

    from ..temporal.workflow import CronWorkflow, SessionWorkflow
    from .activity import Activities
except ModuleNotFoundError as error:
    raise MissingExtraError("A worker", "fleet") from error

T = TypeVar("T")

CLOSING_SECONDS = 10
RETRY_SECONDS = 2


async def work(agents: Mapping[str, Agent]) -> None:
    runner = runner_of(agents)
    runtime = next(iter(agents.values())).runtime
    if runner is None:
        raise ConfigError(
            "A worker needs postgres and temporal under [fleet] in the settings. To try a fleet on this "
            "machine, run: minimal-agent fleet dev"
        )
    config, temporal = runtime.service(FleetConfig), runtime.service(Temporal)
    drain, stopping, loop = Drain(config.drain_seconds), asyncio.Event(), asyncio.get_running_loop()

    def stop() -> None:
        last = threading.Timer(CLOSING_SECONDS + (0 if drain.begun else drain.seconds), _give_up)
        last.daemon = True
        last.start()
        drain.begin()
        stopping.set()

    for agent in agents.values():
        await agent.llm.prepare()
        # A turn waits out any outage with what it has not written yet, such as a tool's result.
        agent.runtime.service(Database).link.restart_seconds = math.inf
    # A worker that cannot reach its database would take turns only to fail them.
    relay = runtime.service(Relay)
    await _when_up(relay.exchange.identity)
    async with Host(agents, background=False, runner=runner) as host:
        activities = Activities(host, relay, drain)
        worker = Worker(
            await _when_up(temporal.checked_client),
            task_queue=temporal.task_queue,
            workflows=[SessionWorkflow, CronWorkflow],
            activities=[activities.turn, activities.fire_job],
            max_concurrent_activities=config.turns_per_worker,
            graceful_shutdown_timeout=timedelta(seconds=config.drain_seconds + CLOSING_SECONDS / 2),
            # By default a heartbeat is held back until the timeout has nearly passed.
            max_heartbeat_throttle_interval=timedelta(seconds=config.takeover_seconds / 4),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        announcing = asyncio.create_task(relay.keep_announcing())
        try:
            async with worker:
                echo(f"Working on {temporal.task_queue!r} for: {', '.join(agents)}", err=True)
                await stopping.wait()
                echo(f"Draining, for up to {drain.seconds:g} s.", err=True)
        finally:
            announcing.cancel()


def _give_up() -> None:
    """A server is down, and threads wait for it. The journal makes this as safe as any crash."""
    echo("Stopping without waiting any longer. Other workers will take up what is unfinished.", err=True)
    os._exit(1)


async def _when_up(reach: Callable[[], Awaitable[T]]) -> T:
    said = None
    while True:
        try:
            return await reach()
        except UnavailableError as error:
            if str(error) != said:
                said = str(error)
                echo(f"{error} Waiting for it.", err=True)
        await asyncio.sleep(RETRY_SECONDS)
