"""Reading back what a session did, and what its model was sent."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .calls import CallRecordNotFoundError, ReconstructedCall, reconstruct_call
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
    from .source import find_agent_scope, read_agent_meta, read_call_records, read_events, read_run_records
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".calls": "CallRecordNotFoundError ReconstructedCall reconstruct_call",
            ".runs": "CallView RunSummary RunView SpawnedAgent ToolExecution run_summaries "
            "session_runs single_run",
            ".source": "find_agent_scope read_agent_meta read_call_records read_events read_run_records",
        },
    )

__all__ = [
    "CallRecordNotFoundError",
    "CallView",
    "ReconstructedCall",
    "RunSummary",
    "RunView",
    "SpawnedAgent",
    "ToolExecution",
    "find_agent_scope",
    "read_agent_meta",
    "read_call_records",
    "read_events",
    "read_run_records",
    "reconstruct_call",
    "run_summaries",
    "session_runs",
    "single_run",
]
