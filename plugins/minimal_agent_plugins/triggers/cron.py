"""Firing one job on its schedule."""

import asyncio
import logging
from datetime import datetime
from time import time

from minimal_agent import SessionBusyError

from ..hooks.api import HookEvent
from . import register
from .config import Job
from .delivery import Delivery

TICK_SECONDS = 1.0
"""No sleep is longer, since sleeps do not count the time that a machine is suspended."""
LATE_SECONDS = 60
CLAIM_SECONDS = 86400


async def run_job(job: Job, delivery: Delivery) -> None:
    due = job.schedule.after(time())
    while True:
        if (left := due - time()) > 0:
            await asyncio.sleep(min(left, TICK_SECONDS))
            continue
        try:
            if -left < LATE_SECONDS and await asyncio.to_thread(
                register.claim, job.identity, str(due), due, CLAIM_SECONDS
            ):
                await _fire(job, due, delivery)
        except Exception as error:
            logging.getLogger("minimal_agent").warning("The cron job %s did not run: %s", job.name, error)
        due = job.schedule.after(max(due, time() - LATE_SECONDS))


async def _fire(job: Job, due: float, delivery: Delivery) -> None:
    when = datetime.fromtimestamp(due, job.schedule.zone).isoformat()
    while True:
        try:
            async with delivery.own_session(job) as live, live.session.scope.held():
                # A job that is slower than its schedule does not pile up.
                if job.message and not any("cron" in each.about for each in live.snapshot().queue):
                    await live.post(
                        job.message, origin="cron", id=f"cron-{due:.0f}", about={"cron": job.name}
                    )
                delivery.emit(live, HookEvent("cron_fired", {"name": job.name, "time": when}, "cron"))
                return
        except SessionBusyError:  # its last turn is still running in another process
            if time() - due > LATE_SECONDS:
                raise
            await asyncio.sleep(TICK_SECONDS)
