"""A session's tasks: opening each, seeing it through, and settling it."""

import asyncio
from hashlib import sha256

from attrs import asdict, define, field

from minimal_agent import ConfigError, LiveSession, SessionHaltedError, SessionView, ToolContext
from minimal_agent.agent import RunOutcome
from minimal_agent.errors import scrub_credentials
from minimal_agent.session import Inbox, Tasks
from minimal_agent.tools import PermissionCallback, ToolError
from minimal_agent_plugins._shared.terms import TurnTerms
from minimal_agent_plugins.hooks.api import Events, HookEvent
from minimal_agent_plugins.server.live.api import LiveStep, driver_of

from .api import Request
from .archive import is_archived
from .chain import Limits, Progress
from .members import Members
from .records import STOPPED, Outcome, Task, TaskLog
from .roster import Roster

_CANCELLED = "cancelled", "Part of it may have been done."


@define(eq=False)
class Board(LiveStep):
    _roster: Roster
    _members: Members
    _limits: Limits
    _log: TaskLog
    _session: SessionView
    _inbox: Inbox
    _tasks: Tasks
    _terms: TurnTerms
    _events: Events | None = None
    _jobs: dict[str, asyncio.Task[None]] = field(factory=dict, init=False)

    def get(self, task_id: str) -> Task:
        if task_id not in self._log.tasks:
            raise ToolError(f"There is no task {task_id!r}. list_tasks shows them.")
        return self._log.tasks[task_id]

    async def delegate(self, agent: str, text: str, name: str | None, wait: bool, ctx: ToolContext) -> Task:
        """A call that is taken up again after a restart finds its own task."""
        call_id = ctx.tool_call_id or str(len(self._log.tasks))
        key = f"{self._session.id} {self._session.agent_id} {call_id}"
        task_id = f"t-{sha256(key.encode()).hexdigest()[:10]}"
        again = task_id in self._log.tasks
        task = self.get(task_id) if again else await self._open(task_id, call_id, agent, text, name, wait)
        if task.status == "running" and wait:
            if outcome := await self._attempt(task, ctx.permission_callback, again, Progress()):
                self._settle(task, outcome)
        elif task.status == "running":
            # Its run must begin within this one, to count against this one's caps and stop with it.
            await self._start(task, ctx.permission_callback, again).wait()
        return self.get(task_id)

    async def cancel(self, task_id: str) -> Task:
        task = self.get(task_id)
        if task.status == "running":
            self._settle(task, _CANCELLED)  # first, so that a crash cannot bring it back
            if job := self._jobs.get(task_id):
                job.cancel()
                await asyncio.wait([job])
        return self.get(task_id)

    async def hosted(self, live: LiveSession) -> None:
        if not is_archived(self._session.records_dir, self._roster.own):
            if any(task.background for task in self._log.running):
                self._terms.hold_background()
            self._resume()

    async def before_run(self) -> None:
        name = self._roster.own
        if is_archived(self._session.records_dir, name):
            raise ConfigError(
                f"The agent {name!r} is archived. To use it: minimal-agent agents restore {name}"
            )
        self._limits.new_turn()
        self._resume()

    async def after_run(self, outcome: RunOutcome) -> None:
        """Nobody waits any longer for what this turn, or one that died, was waiting for."""
        for task in self._log.running:
            if not task.background and outcome.status != "interrupted":
                self._settle(task, _CANCELLED if outcome.status == "cancelled" else STOPPED)

    def _resume(self) -> None:
        """Take up the background tasks that a restart left, and deliver what it kept from the inbox."""
        if live := driver_of(self._session):
            for task in self._log.tasks.values():
                answered = task.status not in ("running", "cancelled") and task.session_id == self._session.id
                undelivered = answered and not self._inbox.was_posted(task.id)
                if task.background and (task.status == "running" or undelivered):
                    self._start(task, live.options.permission_callback, again=True)

    async def _open(
        self, task_id: str, call_id: str, agent: str, text: str, name: str | None, wait: bool
    ) -> Task:
        agent = self._roster.check(agent, self._session)
        if not wait and (self._session.agent_id or not self._session.live):
            raise ToolError("Nothing here could receive the result later. Call it with wait = true.")
        for earlier in self._log.tasks.values():
            if name and (earlier.agent, earlier.name, earlier.session_id) == (agent, name, self._session.id):
                if earlier.status == "running" and earlier.background:
                    raise ToolError(f"That session is still on {earlier.id}. Wait for it, or cancel it.")
                call_id = earlier.call_id
        task = Task(
            id=task_id,
            agent=agent,
            text=text,
            chain=await self._limits.next_hop(),
            background=not wait,
            session_id=self._session.id,
            name=name,
            call_id=call_id,
        )
        self._log.record(**asdict(task))
        return task

    def _start(self, task: Task, callback: PermissionCallback | None, again: bool) -> asyncio.Event:
        progress, live = Progress(), self._session.live
        if live is None or task.id in self._jobs:
            progress.begun.set()
            return progress.begun

        async def work() -> None:
            async with self._session.root.held():  # it also catches up with other processes
                if self.get(task.id).status == "running":
                    outcome = await self._attempt(task, callback, again, progress)
                    if outcome is None:
                        return
                    self._settle(task, outcome)
                done = self.get(task.id)
                # A cancelled task must not set going again what a person has just stopped.
                wake = done.status != "cancelled" and done.session_id == self._session.id
                await self._inbox.post(
                    done.report, wake=wake, id=task.id, about={"chain": asdict(task.chain)}
                )

        def ended(_: object) -> None:
            progress.begun.set()
            del self._jobs[task.id]
            if self.get(task.id).status != "running":
                live.awaited.discard(task.id)

        live.awaited.add(task.id)
        self._jobs[task.id] = self._tasks.spawn(work(), name=f"task {task.id}")
        self._jobs[task.id].add_done_callback(ended)
        return progress.begun

    async def _attempt(
        self, task: Task, callback: PermissionCallback | None, again: bool, progress: Progress
    ) -> Outcome | None:
        """None if it is suspended with its session."""
        if task.session_id != self._session.id:
            return "interrupted", f"It belongs to session {task.session_id}, of which this one is a fork."
        progress.touch()
        unlisten = self._session.events.listen(progress.see)
        work = asyncio.create_task(self._work(task, callback, again, progress))
        # One clock for a chain, at its top.
        top = not self._session.agent_id
        clocks = [asyncio.create_task(self._limits.stalled(task.agent, progress))] if top else []
        try:
            await asyncio.wait([work, *clocks], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                return "timed out", str(clocks[0].result())
            return work.result()
        except SessionHaltedError:
            raise
        except Exception as error:
            return "failed", scrub_credentials(str(error)) or type(error).__name__
        finally:
            unlisten()
            for each in (work, *clocks):
                each.cancel()
            await asyncio.gather(work, *clocks, return_exceptions=True)

    async def _work(
        self, task: Task, callback: PermissionCallback | None, again: bool, progress: Progress
    ) -> Outcome | None:
        self._roster.check(task.agent, self._session)  # a restart may have brought other settings
        if remote := self._roster.remote.get(task.agent):
            if again and not remote.resumable:
                return STOPPED
            if self._session.live:
                await self._session.root.flush(durable=True)  # so that a restart knows that it was sent
            progress.begun.set()
            request = Request(
                task_id=task.id,
                text=task.text,
                conversation=f"{task.session_id}/{task.name}" if task.name else task.id,
                chain_id=task.chain.id,
                hops=task.chain.hops,
                session=self._session,
                progress=progress.touch,
            )
            return "completed", await remote.run(request)
        return await self._members.run(task, callback, progress)

    def _settle(self, task: Task, outcome: Outcome) -> None:
        if self.get(task.id).status == "running":
            status, result = outcome[0], self._session.root.redact(outcome[1])
            self._log.record(id=task.id, status=status, result=result)
            if self._events:
                fields = {"task_id": task.id, "agent": task.agent, "status": status, "result": result}
                self._events.emit(HookEvent("task_settled", fields, id=task.id))
