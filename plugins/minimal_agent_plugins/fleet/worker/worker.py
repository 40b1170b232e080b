"""A process that runs sessions' turns until it is told to stop."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from minimal_agent import Agent, ConfigError, MissingExtraError
from minimal_agent.cli import echo
from minimal_agent.errors import UnavailableError
from minimal_agent.live import Host, runner_of
from minimal_agent.plugins import installed_plugins

from ..config import FleetConfig
from ..relay.exchange import Exchange
from ..relay.listener import Listener
from ..relay.postman import Postman
from ..temporal.client import Temporal
from .drain import Drain

try:
    from temporalio.client import Client
    from temporalio.worker import Worker

    from ..temporal.cron_workflow import CronWorkflow
    from ..temporal.workflow import SessionWorkflow
    from .activity import Turns
except ModuleNotFoundError as error:
    raise MissingExtraError("A worker", "fleet") from error

THREADS = 32
CLOSING_SECONDS = 15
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
    loop.set_default_executor(ThreadPoolExecutor(THREADS))

    def stop() -> None:
        drain.begin()
        stopping.set()

    for agent in agents.values():
        await agent.llm.prepare()
    async with Host(agents, background=False, runner=runner) as host:
        turns = Turns(host, runtime.service(Exchange), runtime.service(Listener), drain)
        worker = Worker(
            await _connect(temporal),
            task_queue=temporal.task_queue,
            workflows=[SessionWorkflow, CronWorkflow],
            activities=[turns.turn, *_cron_activities(host)],
            max_concurrent_activities=config.turns_per_worker,
            graceful_shutdown_timeout=timedelta(seconds=config.drain_seconds + CLOSING_SECONDS),
            # By default a heartbeat is held back until the timeout has nearly passed.
            max_heartbeat_throttle_interval=timedelta(seconds=config.takeover_seconds / 4),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        rounds = asyncio.create_task(runtime.service(Postman).make_rounds())
        try:
            async with worker:
                echo(f"Working on {temporal.task_queue!r} for: {', '.join(agents)}", err=True)
                await stopping.wait()
                echo(f"Draining, for up to {drain.seconds:g} s.", err=True)
        finally:
            rounds.cancel()


def _cron_activities(host: Host) -> list[Callable[..., Any]]:
    if "triggers" not in installed_plugins():
        return []
    from ..temporal.cron import activities

    return activities(host)


async def _connect(temporal: Temporal) -> Client:
    said = None
    while True:
        try:
            return await temporal.client()
        except UnavailableError as error:
            if said != (said := str(error)):
                echo(f"{error} Waiting for it.", err=True)
        await asyncio.sleep(RETRY_SECONDS)
