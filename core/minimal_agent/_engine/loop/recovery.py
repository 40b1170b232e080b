"""What a dead or abandoned run left: tool calls without results, or an answer without an end."""

from ..._storage.log import Log
from ..._storage.states import Runs, ToolProgress
from ..._values.messages import Role
from ..context.context import Context
from .batch import Batch

DIED = "the process stopped"
MOVED_ON = "the user left a question unanswered and sent a new message"


def before_new_message(context: Context) -> None:
    """Close what is open, so that results stay next to their calls."""
    run = context.scope.run
    if run is not None and run.is_left:
        run.interrupt("abandoned")
    elif run is None or not run.started:
        give_up_waiting(context)
        if batch := unfinished_batch(context):
            # The conversation moves on, so a call that had not started is no longer wanted.
            batch.close(DIED, keep_repeatable=True)


def give_up_waiting(context: Context) -> None:
    """A new message takes the place of the answers that a suspended turn waits for."""
    scope = context.scope
    if scope.parent or not scope.inbox.turn_id or not scope.questions.open:
        return
    with scope.log.writing():
        if batch := unfinished_batch(context):
            batch.close(MOVED_ON)
        scope.inbox.end_turn()
        scope.save_totals()


def has_no_new_message(log: Log) -> bool:
    """Whether there was a run before, and nobody has written since it ended."""
    sealed = log.state(Runs).sealed
    return sealed > 0 and not any(line and line.role is Role.USER for line in log.lines[sealed:])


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
