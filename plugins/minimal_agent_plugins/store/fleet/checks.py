"""For `minimal-agent doctor`."""

from datetime import timedelta

from minimal_agent import MinimalAgentError
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding

from .config import FleetConfig, has_postgres
from .postgres.database import Database
from .temporal.client import Temporal


async def check_postgres(runtime: Runtime) -> list[Finding]:
    if not has_postgres(runtime.config):
        return []
    database = runtime.service(Database)
    query = "SELECT current_setting('server_version'), current_setting('fsync'), max(name) FROM migrations"
    try:
        await database.call(database.link.presence.confirm, patience=0)
        ((version, fsync, migration),) = await database.fetch(query)
    except MinimalAgentError as error:
        return [Finding("error", "postgres", str(error))]
    if fsync != "on":
        return [Finding("warning", "postgres", "fsync is off, so a power cut can lose sessions. Turn it on.")]
    return [Finding("ok", "postgres", f"{version} at {database.link.address}, migrated to {migration}")]


async def check_temporal(runtime: Runtime) -> list[Finding]:
    config = runtime.config.table("fleet", FleetConfig)
    if not config.temporal:
        return []
    try:
        client = await Temporal(config).client()
    except MinimalAgentError as error:
        return [Finding("error", "temporal", str(error))]
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
    from temporalio.service import RPCError

    request = DescribeTaskQueueRequest(
        namespace=config.namespace, task_queue=TaskQueue(name=config.task_queue)
    )
    try:
        queue = await client.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=5))
    except RPCError as error:
        return [Finding("error", "temporal", f"Temporal at {config.temporal} cannot be used: {error}")]
    where = f"the queue {config.task_queue!r} at {config.temporal}"
    if not queue.pollers:
        return [
            Finding("warning", "temporal", f"No worker polls {where}. Start one with: minimal-agent worker")
        ]
    return [Finding("ok", "temporal", f"{len(queue.pollers)} worker(s) lately polled {where}")]
