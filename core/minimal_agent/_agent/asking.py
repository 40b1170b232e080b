"""Running one task to its end."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.context.context import Context
from .._engine.loop.options import RunOptions
from .._engine.loop.recovery import stored_answer
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.spec import AgentSpec
from .._values.messages import ContentPart, Message, Role
from ..errors import ConfigError
from .output import task_message
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

Task = str | Sequence[ContentPart] | None


async def ask(agent: "Agent", prompt: Task, options: RunOptions, arguments: Mapping[str, Any]) -> AskResult:
    """Of the `arguments`, it reads those that are not in the `options`."""
    session = arguments.get("session")
    message = None if prompt is None and session is not None else task_message(prompt or "", options.output)
    if isinstance(session, Context):
        return await Run(agent.spec.for_context(session), session, options, message).result()
    opened = await agent._session(session)
    try:
        return await run_task(agent.spec, opened, options, message)
    finally:
        if opened is not session:
            await opened.scope.tasks.aclose()
            await opened.scope.wiring.aclose()


async def run_task(spec: AgentSpec, session: Session, options: RunOptions, task: Message | None) -> AskResult:
    """With no task, the session goes on from where it stopped."""
    context = session.context
    spec = spec.for_context(context)
    if task is not None:
        return await Run(spec, context, options, task).result()
    if _is_finished(session):
        raise ConfigError(f"Session {session.session_id} has nothing left to do. Give it a task.")
    answer = stored_answer(context, options.output)
    if answer is None:
        return await Run(spec, context, options).result()
    # The process died between the answer and the run's end, so only the record is left to close.
    closed = await Run(spec, context, evolve(options, work=_no_work)).result()
    text, output = answer
    return evolve(closed, text=text, output=output)


def _is_finished(session: Session) -> bool:
    transcript = session.view.transcript
    return session.meta.status == "completed" and bool(transcript) and transcript[-1].role is Role.ASSISTANT


async def _no_work() -> None:
    return None
