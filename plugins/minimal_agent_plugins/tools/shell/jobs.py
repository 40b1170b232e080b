"""A session's background jobs, and the output that it keeps."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import ClassVar, Self

from attrs import define

from minimal_agent import SessionView
from minimal_agent.context_sources import Placement
from minimal_agent.session import Blobs, Tasks
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import sendable, shortened
from minimal_agent_plugins.environment.api import Capture, Environment, secrets_in

from .output import Output, is_filtered
from .state import JobRecords

MAX_RUNNING = 16
_IN_MEMORY = 16
_LISTED = 20


@define
class Job:
    output: Output
    task: "asyncio.Task[None] | None" = None
    read: int = 0
    """How much of the output the model has been given."""
    stopping: bool = False


class Jobs:
    lifetime: ClassVar[str] = "session"
    enters_itself = True
    """It needs only closing."""

    def __init__(self, session: SessionView, records: JobRecords, blobs: Blobs, tasks: Tasks) -> None:
        self._session = session
        self._blobs = blobs
        self._tasks = tasks
        self._live: dict[int, Job] = {}
        self._mask = Capture(0)
        self.records = records
        self.workspaces: set[Path] = set()
        """Where jobs were started."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if tasks := [job.task for job in self._live.values() if job.task and not job.task.done()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def start(self, command: str, output: Output, run: Callable[[], Awaitable[str]], *, network: bool) -> int:
        """`run` fills `output`, and returns how the command ended."""
        if len(self.records.running) >= MAX_RUNNING:
            raise ToolError(f"Nothing ran: {MAX_RUNNING} jobs are running. Stop one with shell_job.")
        id = self._add(command, output, network)
        job = self._live[id]

        async def work() -> None:
            ending = None
            try:
                ending = await run()
            except ToolError as error:
                ending = f"failed: {error}"
            except Exception:
                ending = "failed: an internal error, which was logged"
                raise
            finally:
                self._end(id, ending or ("stopped" if job.stopping else None))

        self.records.running.add(id)
        job.task = self._tasks.spawn(work(), name=f"shell job {id}", writes=False)
        job.task.add_done_callback(lambda _: self.records.running.discard(id))
        return id

    def keep(self, command: str, output: Output, ending: str, *, network: bool) -> int:
        """Keep the output of a command that has ended."""
        id = self._add(command, output, network)
        self._end(id, ending)
        return id

    def _add(self, command: str, output: Output, network: bool) -> int:
        ended = [id for id in self._live if id not in self.records.running]
        for old in ended[:-_IN_MEMORY]:
            del self._live[old]
        id = len(self.records.jobs) + 1
        label = shortened(" ".join(sendable(self._session.redact(command)).split()), 200)
        self.records.record(id=id, command=label, network=network)
        self._live[id] = Job(output)
        return id

    def _end(self, id: int, ending: str | None) -> None:
        self.records.running.discard(id)
        blob = None
        if not is_filtered(self._session):
            blob = self._blobs.put(self._redacted(self._live[id].output.whole()))
        self.records.record(id=id, ending=ending, blob=blob)

    async def find_new_secrets(self, environment: Environment | None) -> None:
        """A job can read a file of secrets that was written after it started."""
        for workspace in list(self.workspaces):
            found = await secrets_in(environment, workspace)
            self._mask.secrets = {*self._mask.secrets, *found}

    def _redacted(self, data: bytes) -> bytes:
        text = self._mask.masked(data).decode(errors="replace")
        return self._session.redact(text).encode(errors="replace")

    def live(self, id: int) -> Job | None:
        return self._live.get(id)

    async def wait(self, id: int, seconds: float) -> None:
        if (job := self._live.get(id)) and job.task:
            await asyncio.wait([job.task], timeout=seconds)

    async def stop(self, id: int) -> None:
        if (job := self._live.get(id)) and job.task and not job.task.done():
            if not job.stopping:
                job.stopping = True
                job.task.cancel()
            await asyncio.wait([job.task])

    async def whole(self, id: int) -> bytes:
        if job := self._live.get(id):
            return self._redacted(job.output.whole())
        blob = self.records.jobs[id].blob
        data = await self._blobs.get(blob) if blob else None
        if data is None:
            raise ToolError(f"The output of job {id} is gone. Its state: {self.records.status(id)}.")
        return self._mask.masked(data)

    async def unread(self, id: int) -> tuple[bytes, int]:
        """The whole output, and where in it the part starts that the model has not been given."""
        job = self._live.get(id)
        if job is None:
            return await self.whole(id), 0
        data = job.output.whole()
        start = max(0, len(data) - (job.output.size - job.read))
        job.read = job.output.size
        whole, before = self._redacted(data), self._redacted(data[:start])
        if whole.startswith(before):
            return whole, len(before)
        # The last read ended within a character, or within something that is redacted.
        return whole, len(self._redacted(data[: data.rfind(b"\n", 0, start) + 1]))

    def listed(self) -> list[int]:
        """Those that run, and the latest others."""
        return sorted({*self.records.running, *list(self.records.jobs)[-_LISTED:]})


class EndedJobs:
    """Tells the model which jobs did not outlive a restart."""

    name = "jobs"
    placement = Placement.RUN
    stays = True

    async def gather(self, session: SessionView) -> str | None:
        records = session.state(JobRecords)
        lost = [
            f"{id}: {job.command}"
            for id, job in records.jobs.items()
            if job.ending is None and id not in records.running
        ]
        if not lost:
            return None
        return "\n".join(["These background jobs ended when the session was closed:", *lost[-MAX_RUNNING:]])
