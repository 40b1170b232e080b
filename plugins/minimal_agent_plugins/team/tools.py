"""The tools for giving work and messages to other agents."""

from attrs import asdict
from pydantic import Field

from minimal_agent import BaseTool, Inject, MinimalAgentError, ToolContext, tool
from minimal_agent.llm import LLMTool
from minimal_agent.tools import ToolError, ToolInput
from minimal_agent_plugins.server.live.api import host_of

from .board import Board
from .chain import Limits
from .records import TaskLog
from .roster import Roster

SHOWN = 50


class DelegateInput(ToolInput):
    """Give a task to another agent."""

    agent: str
    task: str = Field(pattern=r"\S", description="The whole task: the agent sees nothing else")
    wait: bool = Field(True, description="If false, you get a task id now and the result as a message")
    session: str | None = Field(None, description="A name, to keep its conversation for later tasks")


class DelegateTask(BaseTool[DelegateInput, str]):
    name = "delegate"
    input_schema = DelegateInput
    category = "delegation"
    is_resumable = True

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def as_llm_tool(self) -> LLMTool:
        plain = super().as_llm_tool()
        lines = [f"- {name}: {role}".rstrip(": ") for name, role in self._roster.reachable.items()]
        return plain.model_copy(update={"description": "\n".join([plain.description, *lines])})

    def needs_permission(self, args: DelegateInput) -> bool:
        return args.agent.strip().lower() in self._roster.remote  # no guard of ours reaches there

    async def invoke(self, args: DelegateInput, ctx: ToolContext, *, board: Board) -> str:
        task = await board.delegate(args.agent, args.task, args.session or None, args.wait, ctx)
        if args.wait:
            return task.report
        return f"Started task {task.id}. Its result will come as a message, so don't poll for it."


class SendInput(ToolInput):
    """Send a message to another agent's session. No reply comes back from this call."""

    to: str = Field(description="A session id, or an agent's name to start a new session of it")
    text: str = Field(pattern=r"\S")


class SendMessage(BaseTool[SendInput, str]):
    name = "send_message"
    input_schema = SendInput
    # Not "delegation", which read-only mode lets through: the receiver acts with its own rights.
    category = "messaging"

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def needs_permission(self, args: SendInput) -> bool:
        return not self._roster.trusted

    async def invoke(self, args: SendInput, ctx: ToolContext, *, limits: Limits) -> str:
        session, roster, to = ctx.session, self._roster, args.to.strip()
        host = host_of(session.live)
        if not host or session.agent_id:
            raise ToolError("No other session can be reached from here. Use delegate, or just answer.")
        try:
            new = to.lower() in (*roster.reachable, *host.agents)
            name = roster.check(to if new else (await host.locate(to))[0], session)
            if name not in host.agents:
                raise ToolError(f"{name} has no sessions in this process. Use delegate.")
            chain = await limits.next_hop()
            to = (await host.create(name)).session_id if new else to
            async with host.using(to) as receiver:
                text = f"From {roster.own}, session {session.id}:\n{args.text}"
                await receiver.post(text, origin="agent", about={"chain": asdict(chain)})
        except MinimalAgentError as error:
            raise ToolError(f"Not sent. {error}") from error
        return f"Sent to {name}, session {to}."


@tool(read_only=True, category="delegation")
async def list_tasks(*, log: Inject[TaskLog]) -> str:
    """List the tasks that you gave out: those that are running, and the latest."""
    tasks = {task.id: task for task in [*log.running, *list(log.tasks.values())[-SHOWN:]]}
    return "\n".join(task.heading for task in tasks.values()) or "There are no tasks."


@tool(read_only=True, category="delegation")
async def describe_task(task_id: str, *, board: Inject[Board]) -> str:
    """Show a task, with its result if it has one."""
    task = board.get(task_id)
    return f"{task.heading}\nChain {task.chain.id}, hop {task.chain.hops}.\n{task.result}".rstrip()


@tool(idempotent=True, category="delegation")
async def cancel_task(task_id: str, *, board: Inject[Board]) -> str:
    """Stop a running task."""
    return (await board.cancel(task_id)).heading
