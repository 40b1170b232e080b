"""`/jobs`."""

from typing import TYPE_CHECKING

from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _jobs(live: "LiveSession", rest: str) -> str:
    from .jobs import Jobs

    jobs = await live.session.provide(Jobs)
    if jobs is None or not jobs.records.jobs:
        return "There are no background jobs."
    records = jobs.records
    if rest.strip():
        running = {f"stop {id}": id for id in records.running}
        id = running.get(" ".join(rest.split()))
        if id is None:
            return "To stop a job, type `/jobs stop ID` with the id of one that is running."
        await jobs.stop(id)
    return "\n".join(
        f"- {id}: {markdown_code(records.jobs[id].command)}, {markdown_text(records.status(id))}"
        for id in jobs.listed()
    )


COMMANDS = [SlashCommand("jobs", "List background jobs, or stop one.", _jobs, "[stop ID]", for_owners=True)]
