"""A task is a message in the inbox and the turn that takes it, so the journal already holds its state."""

from collections.abc import AsyncIterator
from hashlib import sha256
from time import monotonic
from typing import Any

from a2a import types
from a2a.types import Part, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent
from a2a.utils.errors import TaskNotFoundError

from minimal_agent import Message, Role, run_summaries
from minimal_agent.audit import Source
from minimal_agent.bus import Delta, MessageAdded, QueueChanged, RunEnded, ToolStarted
from minimal_agent.live import Snapshot, TurnFailed
from minimal_agent.plugins import off_loop
from minimal_agent.session import Question
from minimal_agent_plugins._shared.text import sendable
from minimal_agent_plugins.server.live.api import SessionDriver, answer_for_client

ACTIVE = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
UNFINISHED = (*ACTIVE, TaskState.TASK_STATE_INPUT_REQUIRED)
QUIET_SECONDS = 5
_MARK = "_task_"
_FAILED, _ANSWERED = "a2a.failed", "a2a.answered"
_STATES = {"completed": TaskState.TASK_STATE_COMPLETED, "cancelled": TaskState.TASK_STATE_CANCELED}

Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent


def task_id_for(session_id: str, message_id: str) -> str:
    return f"{session_id}{_MARK}{sha256(message_id.encode()).hexdigest()[:16]}"


def session_of(task_id: str) -> str:
    return task_id.rpartition(_MARK)[0]


def task_ids(live: SessionDriver) -> list[str]:
    """The newest first."""
    posted = [data["id"] for _, data in live.session.history.records("inbox") if data["op"] == "post"]
    return [each for each in reversed(posted) if session_of(each) == live.session_id and "." not in each]


class Turn:
    def __init__(self, live: SessionDriver, task_id: str) -> None:
        if not live.session.inbox.was_posted(task_id):
            raise TaskNotFoundError(f"There is no task {task_id!r}.")
        self.id = task_id
        self.live = live
        self._history = live.session.history
        self._ids: dict[str, Any] = {"task_id": task_id, "context_id": live.session_id}

    @property
    def running(self) -> bool:
        return any(item.id == self.id for item in self.live.session.inbox.current)

    @property
    def waiting(self) -> bool:
        return any(item.id == self.id for item in self.live.session.inbox.waiting)

    @property
    def question(self) -> Question | None:
        answered = self.live.session.questions.answered
        asked = self.live.questions if self.running else []
        return next((each for each in asked if not answered(each.id)), None)

    async def read(self) -> Task:
        task = Task(id=self.id, context_id=self.live.session_id)
        if self.waiting:
            status = self._status(TaskState.TASK_STATE_SUBMITTED)
        elif question := self.question:
            choices = f"\nAnswer with: {', '.join(question.choices)}" if question.choices else ""
            status = self._status(TaskState.TASK_STATE_INPUT_REQUIRED, question.text + choices)
            about: dict[str, Any] = {
                "questionId": question.id,
                "kind": question.kind,
                "other": question.other,
            }
            status.message.metadata.update(about | {"choices": [*question.choices]})
        elif self.running:
            status = self._status(TaskState.TASK_STATE_WORKING)
        else:
            outcome, reason, messages = await self._ending()
            status = self._status(_STATES.get(outcome, TaskState.TASK_STATE_FAILED), reason)
            said = [each for each in messages if each.role in (Role.USER, Role.ASSISTANT) and each.text]
            for number, each in enumerate(said):
                role = types.Role.ROLE_USER if each.role is Role.USER else types.Role.ROLE_AGENT
                task.history.append(self._message(each.text, role, str(number)))
            if said and said[-1].role is Role.ASSISTANT and not said[-1].tool_calls:
                task.artifacts.append(_answer(said[-1].text))
        task.status.CopyFrom(status)
        return task

    async def answer(self, message_id: str, question_id: str | None, text: str) -> bool:
        """A message that is sent again must not answer the next question too."""
        await self.live.settled()
        key = task_id_for(self.id, message_id)
        given = [data["question"] for _, data in self._history.records(_ANSWERED) if data["id"] == key]
        if any(map(self.live.session.questions.answered, given)):
            return True
        if not (question := self.question) or question_id not in (None, question.id):
            return False
        self._history.record(_ANSWERED, id=key, question=question.id)
        return await answer_for_client(self.live, question.id, text)

    async def cancel(self) -> bool:
        if self.waiting and await self.live.cancel_message(self.id):
            return True
        return self.running and await self.live.cancel()

    async def follow(self) -> AsyncIterator[Update]:
        """The task, and then its changes until it ends or asks."""
        live, task = self.live, await self.read()
        cursor, ours = live.cursor, self.running
        going = live.busy and task.status.state in ACTIVE
        yield task
        if not going:
            return
        shown, fresh, heard = "", True, monotonic()
        async for at, event in live.subscribe(cursor):
            own = ours and not event.scope_id
            if isinstance(event, QueueChanged) and event.item.id == self.id and event.op == "take":
                ours = True
                yield self._update(self._status(TaskState.TASK_STATE_WORKING))
            elif isinstance(event, Snapshot):
                ours, fresh = self.running, True
            elif own and isinstance(event, RunEnded):
                ours = False
            elif own and isinstance(event, MessageAdded):
                fresh = True
            elif own and isinstance(event, Delta) and (event.chunk.text or event.chunk.void):
                # Each reply replaces the one before, so the last is the answer.
                fresh = fresh or event.chunk.void
                yield self._chunk(event.chunk.text, append=not fresh)
                shown, fresh = ("" if fresh else shown) + event.chunk.text, False
            elif ours and isinstance(event, ToolStarted):
                yield self._update(self._status(TaskState.TASK_STATE_WORKING, f"Using {event.name}."))
            elif isinstance(event, TurnFailed) and self.waiting and not live.busy:
                async with live.session.held():  # it could not even start
                    self._history.record(_FAILED, id=self.id, reason=event.error)
                    await live.cancel_message(self.id)
            elif ours and monotonic() - heard > QUIET_SECONDS:
                heard = monotonic()
                yield self._update(self._status(TaskState.TASK_STATE_WORKING))
            if at == live.cursor and (self.question or not live.busy or not (self.running or self.waiting)):
                break
        await live.session.flush()
        task = await self.read()
        if task.status.state not in UNFINISHED and (shown or task.artifacts):
            text = task.artifacts[0].parts[0].text if task.artifacts else ""
            yield self._chunk("" if text == shown else text, append=text == shown, last=True)
        yield self._update(task.status)

    async def _ending(self) -> tuple[str, str, list[Message]]:
        """The run's status, its reason, and the turn's messages."""
        for _, data in self._history.records(_FAILED):
            if data["id"] == self.id:
                return "error", data["reason"], []
        inbox = self._history.records("inbox")
        taken, take = [(index, data) for index, data in inbox if data.get("id") == self.id][-1]
        if take["op"] != "take":
            return "cancelled", "", []
        ended, done = next((index, data) for index, data in inbox if index > taken and data["op"] == "done")
        messages = [each for each in self.live.session.history.lines[take["line"] : done["line"]] if each]
        run = next((data for index, data in self._history.records("run") if index > ended), {})
        status = run.get("status")
        if status in (None, "running", "rewound"):  # the turn was closed after a restart, with no run
            answered = messages and messages[-1].role is Role.ASSISTANT and not messages[-1].tool_calls
            status = "completed" if answered else "cancelled"
        if status in _STATES:
            return status, "", messages
        await self.live.session.flush()
        runs = await off_loop(lambda: run_summaries(Source.of(self.live.session.records)))
        reason = next((each.reason for each in runs if each.run_id == run["id"]), None)
        return str(status), reason or str(status), messages

    def _message(self, text: str, role: "types.Role", key: str) -> types.Message:
        id = sha256(f"{self.id} {key}".encode()).hexdigest()[:32]
        return types.Message(message_id=id, role=role, parts=[Part(text=sendable(text))], **self._ids)

    def _status(self, state: "TaskState", text: str = "") -> TaskStatus:
        message = self._message(text, types.Role.ROLE_AGENT, f"{self.live.cursor} {state}") if text else None
        return TaskStatus(state=state, message=message)

    def _update(self, status: TaskStatus) -> TaskStatusUpdateEvent:
        return TaskStatusUpdateEvent(status=status, **self._ids)

    def _chunk(self, text: str, *, append: bool, last: bool = False) -> TaskArtifactUpdateEvent:
        return TaskArtifactUpdateEvent(artifact=_answer(text), append=append, last_chunk=last, **self._ids)


def _answer(text: str) -> types.Artifact:
    return types.Artifact(artifact_id="answer", name="answer", parts=[Part(text=sendable(text))])
