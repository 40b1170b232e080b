from minimal_agent._agent.offline import OfflineSession as OfflineSession
from minimal_agent_plugins._shared.audit.calls import (
    CallReader as CallReader,
    CallRecordNotFoundError as CallRecordNotFoundError,
    ReconstructedCall as ReconstructedCall,
    reconstruct_call as reconstruct_call,
)
from minimal_agent_plugins._shared.audit.diff import diff_calls as diff_calls, request_lines as request_lines
from minimal_agent_plugins._shared.audit.runs import (
    CallView as CallView,
    RunSummary as RunSummary,
    RunView as RunView,
    SpawnedAgent as SpawnedAgent,
    ToolExecution as ToolExecution,
    run_summaries as run_summaries,
    session_runs as session_runs,
    single_run as single_run,
)
from minimal_agent_plugins._shared.audit.source import (
    Source as Source,
    Where as Where,
    find_agent_scope as find_agent_scope,
    read_agent_meta as read_agent_meta,
    read_call_records as read_call_records,
    read_events as read_events,
    read_run_records as read_run_records,
)
from minimal_agent_plugins._shared.audit.verify import (
    Verification as Verification,
    verify_session as verify_session,
)
