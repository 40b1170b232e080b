"""What the journal keeps of tasks."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve, frozen

from minimal_agent.session import State
from minimal_agent_plugins._shared.text import shortened

Outcome = tuple[str, str]
"""A status, and the answer or the reason for none."""
STOPPED = "interrupted", "It was cut short and not taken up again. Part of it may have been done."


@frozen
class Chain:
    """It follows a request from agent to agent."""

    id: str
    hops: int = 0
    granted: int = 0
    """Extensions of the hop limit."""


@frozen(kw_only=True)
class Task:
    id: str
    agent: str
    text: str
    chain: Chain
    background: bool
    session_id: str | None
    """The asker's, by which a fork knows that the task is not its own."""
    name: str | None
    """Of the persistent session that it runs in."""
    call_id: str
    """The call that opened its session."""
    status: str = "running"
    result: str = ""

    @property
    def heading(self) -> str:
        where = f"{self.agent}/{self.name}" if self.name else self.agent
        return f"[Task {self.id} to {where}, {self.status}: {shortened(self.text, 200)}]"

    @property
    def report(self) -> str:
        return f"{self.heading}\n{self.result}".rstrip()


class TaskLog(State):
    name = "team.task"
    rewinds = False  # or a rewind would set a finished task running again

    def reset(self) -> None:
        self.tasks: dict[str, Task] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if "chain" in data:
            self.tasks[data["id"]] = Task(**{**data, "chain": Chain(**data["chain"])})
        else:
            self.tasks[data["id"]] = evolve(self.tasks[data["id"]], **data)

    @property
    def running(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.status == "running"]


class Assignment(State):
    """In a member's own journal: the task that it is on."""

    name = "team.assignment"

    def reset(self) -> None:
        self.task_id: str | None = None
        self.chain: Chain | None = None
        self.start = 0
        """The length of its transcript before the task."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self.task_id, self.chain, self.start = data["task_id"], Chain(**data["chain"]), data["start"]
