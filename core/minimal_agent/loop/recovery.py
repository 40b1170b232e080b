"""Tool calls that a dead or abandoned run left without results."""

from ..context.context import Context
from ..llm.messages import Role
from ..session.states import Runs, ToolProgress
from .batch import Batch

DIED = "the process stopped"


def before_new_message(context: Context) -> None:
    """Close what is open, so that results stay next to their calls."""
    run = context.scope.run
    if run is not None and run.is_left:
        run.interrupt("abandoned")
    elif (run is None or not run.started) and (batch := unfinished_batch(context)):
        # The conversation moves on, so a call that had not started is no longer wanted.
        batch.close(DIED, keep_repeatable=True)


def unfinished_batch(context: Context) -> Batch | None:
    """What is left to run after a crash. A call that may have had an effect is closed instead."""
    log = context.scope.log
    if log.state(Runs).last_status != "interrupted":
        return None
    answered = set()
    for message in reversed(log.live):
        if message.role is Role.ASSISTANT:
            break
        answered.add(message.tool_call_id)
    else:
        return None
    calls = [call for call in message.tool_calls or () if call.id not in answered]
    if not calls:
        return None
    progress = log.state(ToolProgress)
    opened = max(
        (i for i, record in log.live_of(Runs.name) if record.at <= log.index_of[id(message)]), default=0
    )
    if None in log.records[opened:] or any(
        record and "lost" in record.data for record in log.records[opened:]
    ):
        # The record of a start may be what was lost.
        progress.started |= {call.id: False for call in calls if call.id not in progress.started}
    batch = Batch(context, message.tool_calls or (), answered)
    batch.close(DIED, keep_repeatable=True, keep_unstarted=True)
    return batch
