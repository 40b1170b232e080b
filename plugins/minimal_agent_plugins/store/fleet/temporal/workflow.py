"""The workflows. They only say when a turn or a cron job is due, so they have nothing to lose."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from .values import NextTurn, WorkflowInput

SESSION = "minimal_agent.session"
TURN = "minimal_agent.turn"
MAIL = "mail"
CRON = "minimal-agent-cron"
FIRE = "minimal-agent-cron-fire"
IDLE_SECONDS = 600
MAX_HISTORY = 250
_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=10))


@workflow.defn(name=SESSION, sandboxed=False)
class SessionWorkflow:
    def __init__(self) -> None:
        self._mail = False

    @workflow.signal(name=MAIL)
    def mail(self) -> None:
        self._mail = True

    @workflow.run
    async def run(self, plan: WorkflowInput) -> None:
        while workflow.info().get_current_history_length() < MAX_HISTORY:
            self._mail = False
            next: NextTurn = await workflow.execute_activity(
                TURN,
                plan.session,
                result_type=NextTurn,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=plan.takeover_seconds),
                retry_policy=_RETRY,
            )
            if next.after != 0:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._mail, timeout=next.after or IDLE_SECONDS)
            if next.after is None and not self._mail:
                return  # the next mail starts it again
        workflow.continue_as_new(plan)


@workflow.defn(name=CRON, sandboxed=False)
class CronWorkflow:
    @workflow.run
    async def run(self, job: dict[str, str]) -> None:
        info = workflow.info()
        due = info.typed_search_attributes.get(_DUE) or info.start_time
        await workflow.execute_activity(
            FIRE,
            args=[job, due.timestamp()],
            # Short, so that a dead worker's occurrence goes to another before it is too late.
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
