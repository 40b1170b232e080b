"""Running one task to its end, on a session that is open."""

from attrs import evolve

from .._engine.loop.options import RunOptions
from .._engine.loop.recovery import stored_answer
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.spec import AgentSpec
from .._values.messages import Message, Role
from ..errors import ConfigError
from .session import Session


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
