"""What front ends show of commands and background jobs."""

from minimal_agent import SessionView

from .events import CommandOutput
from .state import JobRecords

__all__ = ["CommandOutput", "running_jobs"]


def running_jobs(session: SessionView) -> list[str]:
    """The commands of a session's background jobs that are still running."""
    records = session.state(JobRecords)
    return [records.jobs[id].command for id in sorted(records.running)]
