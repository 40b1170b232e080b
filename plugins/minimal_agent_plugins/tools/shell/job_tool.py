"""shell_job."""

from pydantic import ConfigDict, Field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import BaseTool, ToolContext, ToolError, ToolInput
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins._shared.paging import page, search
from minimal_agent_plugins.environment.api import Environment

from .jobs import Jobs
from .output import SHOWN
from .progress import showing_progress


class ShellJobInput(ToolInput):
    """Read a job's new output, or page or search all of it. No id lists the jobs."""

    model_config = ConfigDict(extra="forbid")

    id: int | None = None
    wait: int = Field(0, le=600_000, description="Milliseconds to wait for its end")
    stop: bool = False
    offset: int | None = Field(None, ge=0, description="Bytes")
    search: str | None = Field(None, description="Plain text")


class ShellJob(BaseTool[ShellJobInput, str]):
    """`shell_job`: reads, waits for and stops background jobs, and pages long output."""

    name = "shell_job"
    input_schema = ShellJobInput
    category = "shell"
    is_read_only = limits_output = True

    async def invoke(
        self, args: ShellJobInput, ctx: ToolContext, *, jobs: Jobs, environment: Environment | None = None
    ) -> str:
        id, records = args.id, jobs.records
        if id is None:
            if args.model_dump(exclude_defaults=True):
                raise ToolError(f"Give the job's id.\n{_listing(jobs)}")
            return _listing(jobs)
        if id not in records.jobs:
            raise ToolError(f"There is no job {id}.\n{_listing(jobs)}")
        if args.wait > 0 and (job := jobs.live(id)):
            with showing_progress(ctx, job.output):
                await jobs.wait(id, args.wait / 1000)
        if args.stop:
            await jobs.stop(id)
        await jobs.find_new_secrets(environment)
        if args.search:
            text = await off_loop(search, await jobs.whole(id), args.search, args.offset or 0, SHOWN)
        elif args.offset is not None:
            text = page(await jobs.whole(id), args.offset, SHOWN)
        else:
            text = await new_output(jobs, id) or "[no new output]"
        if records.jobs[id].network:
            text = fence(text, f"the job {id}")
        return f"{text}\n[job {id}: {records.status(id)}]"


async def new_output(jobs: Jobs, id: int) -> str:
    """What the model has not been given yet, or the end of that."""
    data, start = await jobs.unread(id)
    skipped = len(data) - start - SHOWN
    if skipped <= 0:
        return data[start:].decode(errors="ignore").rstrip("\n")
    end = data[-SHOWN:].decode(errors="ignore").rstrip("\n")
    return f"[{skipped:,} bytes left out: see shell_job(id={id}, offset={start})]\n{end}"


def _listing(jobs: Jobs) -> str:
    rows = [f"{id}: {jobs.records.jobs[id].command} [{jobs.records.status(id)}]" for id in jobs.listed()]
    return "\n".join(rows) or "There are no jobs."
