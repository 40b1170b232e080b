"""What a dead or abandoned run left: tool calls without results, or an answer without an end."""

from typing import Any

from pydantic import BaseModel

from ..._storage.log import Log
from ..._storage.states import Runs, ToolProgress
from ..._values import structured
from ..._values.messages import Role
from ..._values.model_errors import OutputValidationError
from ..context.context import Context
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


def has_no_new_message(log: Log) -> bool:
    """Whether there was a run before, and nobody has written since it ended."""
    sealed = log.state(Runs).sealed
    return sealed > 0 and not any(line and line.role is Role.USER for line in log.lines[sealed:])


def stored_answer(context: Context, output: type[BaseModel] | None) -> tuple[str, Any] | None:
    """The text and the parsed output, if the last run had answered when its process died."""
    log = context.scope.log
    last = log.live[-1] if log.live else None
    if log.state(Runs).last_status != "interrupted" or not last:
        return None
    if last.role is not Role.ASSISTANT or last.tool_calls or not last.text:
        return None
    line = log.index_of[id(last)]
    if any(run.at > line and run.data["status"] != "interrupted" for _, run in log.live_of(Runs.name)):
        return None  # an earlier run left it, perhaps cut short
    try:
        return last.text, output and structured.parse(output, last.text)
    except OutputValidationError:
        return None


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
