"""Firing one job on its schedule."""

import asyncio
from datetime import datetime
from time import time

from minimal_agent import SessionBusyError
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.hooks.api import stable_id

from .config import Job
from .delivery import Delivery
from .reception import CRON
from .schedule import LATE_SECONDS

TICK_SECONDS = 1.0
"""No sleep is longer, since sleeps do not count the time that a machine is suspended."""
REMEMBERED_SECONDS = 86400


async def run_job(job: Job, agent: str, delivery: Delivery) -> None:
    due = job.schedule.after(time())
    while True:
        if (left := due - time()) > 0:
            await asyncio.sleep(min(left, TICK_SECONDS))
            continue
        try:
            await fire(job, agent, due, delivery)
        except Exception as error:
            log.warning("The cron job %s did not run: %s", job.name, error)
        due = job.schedule.after(max(due, time() - LATE_SECONDS))


async def fire(job: Job, agent: str, due: float, delivery: Delivery) -> None:
    """Every process tries until one has succeeded, so it does not matter if the first dies."""
    id, register = stable_id(job.identity, int(due)), delivery.register
    fields = {"name": job.name, "time": datetime.fromtimestamp(due, job.schedule.zone).isoformat()}
    while time() - due < LATE_SECONDS:
        try:
            if await register.knows(job.identity, id, due):
                return
            session = await delivery.own_session(job, agent)
            await delivery.send(session, CRON, {"id": id, "fields": fields, "message": job.message}, 0)
            await register.remember(job.identity, id, due, REMEMBERED_SECONDS)
            return
        except (SessionBusyError, UnavailableError):
            if time() + TICK_SECONDS - due >= LATE_SECONDS:
                raise
            await asyncio.sleep(TICK_SECONDS)
