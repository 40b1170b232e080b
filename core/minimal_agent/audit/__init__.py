"""Reading back what a session did, and what its model was sent."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .calls import CallReader, CallRecordNotFoundError, ReconstructedCall, reconstruct_call
    from .diff import diff_calls, request_lines
    from .runs import (
        CallView,
        RunSummary,
        RunView,
        SpawnedAgent,
        ToolExecution,
        run_summaries,
        session_runs,
        single_run,
    )
    from .source import (
        Source,
        Where,
        find_agent_scope,
        read_agent_meta,
        read_call_records,
        read_events,
        read_run_records,
    )
    from .stage import Stage, Tape
    from .verify import Verification, verify_session
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".calls": "CallReader CallRecordNotFoundError ReconstructedCall reconstruct_call",
            ".diff": "diff_calls request_lines",
            ".runs": "CallView RunSummary RunView SpawnedAgent ToolExecution run_summaries "
            "session_runs single_run",
            ".source": "Source Where find_agent_scope read_agent_meta read_call_records read_events "
            "read_run_records",
            ".stage": "Stage Tape",
            ".verify": "Verification verify_session",
        },
    )

__all__ = [
    "CallReader",
    "CallRecordNotFoundError",
    "CallView",
    "ReconstructedCall",
    "RunSummary",
    "RunView",
    "Source",
    "SpawnedAgent",
    "Stage",
    "Tape",
    "ToolExecution",
    "Verification",
    "Where",
    "diff_calls",
    "find_agent_scope",
    "read_agent_meta",
    "read_call_records",
    "read_events",
    "read_run_records",
    "reconstruct_call",
    "request_lines",
    "run_summaries",
    "session_runs",
    "single_run",
    "verify_session",
]
