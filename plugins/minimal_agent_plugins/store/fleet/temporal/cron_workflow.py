"""What a cron job's schedule starts."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

WORKFLOW = "minimal-agent-cron"
ACTIVITY = "minimal-agent-cron-fire"

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=WORKFLOW, sandboxed=False)
class CronWorkflow:
    @workflow.run
    async def run(self, job: dict[str, str]) -> None:
        info = workflow.info()
        due = info.typed_search_attributes.get(_DUE) or info.start_time
        await workflow.execute_activity(
            ACTIVITY,
            args=[job, due.timestamp()],
            # Short, so that a dead worker's occurrence goes to another before it is too late.
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
