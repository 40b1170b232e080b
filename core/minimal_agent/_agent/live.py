"""What the kernel and a plugin that runs live sessions offer each other."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from .._engine.loop.options import RunOptions
from .._engine.loop.recovery import unfinished_batch
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.loop.terms import going_on_with, is_deferred
from .._engine.running import running
from .._engine.session.question import Question
from .._engine.session.view import Driver
from .._storage.owners import Owner
from .._storage.queue import Origin
from .._storage.states import Runs
from .._values.events import Event
from .._values.messages import ContentPart
from ..errors import ConfigError
from .arguments import RunArguments, run_options
from .asking import open_session
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent


@runtime_checkable
class LiveSession(Driver, Protocol):
    """A session that runs whatever is posted to it, one turn at a time. `Agent.attach` gives one."""

    agent: "Agent"
    session: Session
    options: RunOptions
    """For the turns to come."""
    last: AskResult | None
    """The result of the last turn."""

    @property
    def session_id(self) -> str:
        """The id of its session."""

    @property
    def busy(self) -> bool:
        """Whether a turn is running or about to."""

    @property
    def questions(self) -> list[Question]:
        """The questions that wait for `answer`."""

    @property
    def cursor(self) -> str:
        """Subscribe from here to get all that happens next."""

    async def post(
        self,
        content: str | Sequence[ContentPart],
        *,
        origin: Origin = "user",
        wake: bool = True,
        id: str | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> str:
        """Queue a message, and return its id once it is on disk. With `wake=False` it starts no turn."""

    def subscribe(self, cursor: str | None = None) -> AsyncGenerator[tuple[str, Event], None]:
        """Each event after `cursor`, with its own cursor. A `Snapshot` replaces those that it missed."""

    async def answer(
        self,
        question_id: str,
        text: str | bool | None,
        *,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        """Answer a question, or decline it with None. Returns False if it is not open.

        The model reads `reason`. `arguments` replace those of the same names in an approved call. If they
        are not valid, this raises `ConfigError`, and the question stays open.
        """

    async def cancel(self) -> bool:
        """Stop the turn that is running or about to. The queue goes on."""

    async def cancel_message(self, id: str) -> bool:
        """Take a message back. Returns whether it was still waiting."""

    def resume(self) -> None:
        """Take up what a crash or a shutdown left: an unfinished turn, then the queue."""

    async def wait(self) -> None:
        """Wait until no turn is left to run."""

    async def idle(self) -> AskResult | None:
        """Wait for the turns and the background tasks. Returns the last result, or raises its error."""

    def paused(self) -> AbstractAsyncContextManager[None]:
        """Cancel the turn, and start no other within the block."""

    async def rewind(self, *, to_run: int) -> None:
        """Rewind the conversation to just before a run, counted from 1."""

    async def aclose(self) -> None:
        """Suspend it. A turn that is running, and its open questions, go on at the next `attach`."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...


class LiveSessions(Protocol):
    """The service behind `Agent.attach`."""

    def attach(self, agent: "Agent", session: Session, options: RunOptions, interactive: bool) -> LiveSession:
        """Make the session live. Nothing runs in it until `resume` or `post`."""


async def attach(
    agent: "Agent",
    session: Session | str | None,
    owner: Owner | None,
    arguments: Mapping[str, Any],
    *,
    interactive: bool,
    resume: bool,
) -> LiveSession:
    """As `Agent.attach`."""
    if LiveSessions not in agent.runtime.container.services:
        raise ConfigError("A live session needs the plugin 'live'. Select it.")
    options = run_options({"stream": True, **arguments}, RunArguments)
    session = await open_session(agent, session, owner)
    service = agent.runtime.service(LiveSessions)  # type: ignore[type-abstract]
    live = service.attach(agent, session, options, interactive)
    if resume:
        live.resume()
    return live


class TurnControl:
    """Starts, watches and stops a session's turns, for whoever implements `LiveSession`."""

    def __init__(self, agent: "Agent", session: Session) -> None:
        self.agent = agent.for_context(session.context)
        """The agent, or its copy with the model that the session keeps."""
        self._context = session.context
        self._scope = session.scope
        self._latest: Run | None = None

    def set_live(self, live: LiveSession | None) -> None:
        """Say what the session's tools and plugins get as `session.live`."""
        self._scope.live = live

    def set_exclusive(self, exclusive: bool) -> None:
        """While set, no run starts in this process."""
        self._scope.exclusive = exclusive

    def extend_hold(self) -> Callable[[], None]:
        """If the session is held, keep it so until the returned function is called."""
        return self._scope.writer.extend_hold()

    def detach_task(self) -> None:
        """Make the current task no part of the run in which it was created."""
        running.set(None)

    async def take_turn(self, options: RunOptions, *, resume: bool) -> AskResult:
        """Run the head of the inbox, or with `resume` the turn that was interrupted."""
        self._latest = None
        if resume:
            options = going_on_with(self._scope, options)
        self._latest = Run(self.agent.spec, self._context, options, source="resume" if resume else "inbox")
        return await self._latest.result()

    async def stop(self, status: str) -> None:
        """End the run, if there is one, as "cancelled" or "interrupted", and wait for its record."""
        if self._scope.run:
            await self._scope.run.stop(status)

    def cancel_interrupted(self) -> None:
        """Close the turn that a crash or a shutdown left, and its tool calls, without running it."""
        if batch := unfinished_batch(self._context):
            batch.close("the run was cancelled")
        self._scope.inbox.end_turn()
        self._scope.save_totals()

    def check_can_go_on(self, options: RunOptions) -> None:
        """Raise `ConfigError` if the unfinished turn began with something that these options lack."""
        going_on_with(self._scope, options)

    @property
    def is_deferred(self) -> bool:
        """Whether the unfinished turn was begun with `defer=True`."""
        return is_deferred(self._scope)

    @property
    def last_status(self) -> str | None:
        """How the last run ended, or "rewound" after a rewind."""
        return self._scope.log.state(Runs).last_status

    @property
    def steps(self) -> Sequence[object]:
        """The session's turn steps."""
        return self._scope.wiring.steps

    @property
    def took_input(self) -> bool:
        """Whether the last `take_turn` got as far as to take its input."""
        return self._latest is not None and self._latest.started

    @property
    def is_exclusive(self) -> bool:
        """Whether something that is no run, such as a rewind, has the session."""
        return self._scope.exclusive

    @property
    def has_started(self) -> bool:
        """Whether a run has the session, and has taken its input."""
        return self._scope.run is not None and self._scope.run.started

    @property
    def has_called_model(self) -> bool:
        """Whether that run has called the model."""
        return self._scope.run is not None and self._scope.run.call_id is not None

    @property
    def can_suspend(self) -> bool:
        """Whether the session could be stopped now and taken up again with no outcome unknown."""
        return self._scope.run is None or self._scope.run.can_suspend

    @property
    def only_waits(self) -> bool:
        """Whether the run and each of its sub-agents waits for an answer."""
        return self._scope.run is not None and self._scope.run.only_waits

    @property
    def partial_reply(self) -> tuple[str, str]:
        """The text and the reasoning so far of the reply that is being streamed."""
        run = self._scope.run
        if run and run.call and run.options.stream:
            return run.call.reply.text, run.call.reply.reasoning
        return "", ""
