"""For `minimal-agent doctor`."""

import time
from datetime import datetime

from minimal_agent import ConfigError
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding

from .config import PLAN


def check(runtime: Runtime) -> list[Finding]:
    try:
        plan = runtime.current.get(PLAN)
    except ConfigError as error:
        return [Finding("error", "triggers", str(error))]
    lines = [f"watches {path}" for path in plan.watch] + [f"POST /webhooks/{name}" for name in plan.webhooks]
    for job in plan.jobs.values():
        due = datetime.fromtimestamp(job.schedule.after(time.time()), job.schedule.zone)
        lines.append(f"{job.name} is next due at {due:%Y-%m-%d %H:%M %Z}")
    return [Finding("ok", "triggers", line) for line in lines]
