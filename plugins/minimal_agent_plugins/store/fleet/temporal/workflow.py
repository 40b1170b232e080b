"""A session's workflow. It only says when the next turn is, so it has nothing to lose or to replay."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from .values import NextTurn, WorkflowInput

NAME = "minimal_agent.session"
TURN = "minimal_agent.turn"
MAIL = "mail"
IDLE_SECONDS = 600
MAX_HISTORY = 250
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=10))


@workflow.defn(name=NAME, sandboxed=False)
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
