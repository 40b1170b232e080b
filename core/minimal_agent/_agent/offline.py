"""A session in memory, on which an agent's requests are assembled and never sent."""

from collections.abc import Callable
from copy import copy
from pathlib import Path

from attrs import evolve

from .._engine.context.context import Context
from .._engine.loop.handoff import Handoffs, follow
from .._engine.loop.options import RunOptions
from .._engine.loop.run import Run
from .._engine.running import running
from .._engine.session.blobs import Blobs
from .._engine.session.parts import PARTS
from .._engine.session.scope import NullScope, Tape
from .._engine.spec import AgentSpec
from .._engine.tools.catalog import Catalog
from .._model.llm import LLM
from .._model.models import Switched
from .._plugins.per_session import PerSession
from .._values.messages import Message
from .._values.output import OutputRequest
from .._values.provider import ModelRequest
from .agent import Agent


class OfflineSession:
    """Fill its `log`, `open` it, then call `begin_run` for each run and `assemble` for each request."""

    def __init__(
        self,
        agent: Agent,
        llm: LLM,
        tape: Tape,
        *,
        session_id: str | None,
        workspace_root: Path | None,
        blobs: Callable[[], Blobs],
        catalog: Callable[..., Catalog],
        state_dir: Callable[[], Path],
    ) -> None:
        """The `llm` replaces the agent's, and the `tape` answers for the world. The last three make parts."""
        parts = PARTS.copy()
        parts.blobs.override(PerSession(blobs))
        parts.state_dir.override(PerSession(state_dir))
        parts.catalog.override(
            PerSession(catalog, parts.spec, parts.tools, parts.guards, parts.tool_services)
        )
        self._agent = copy(agent)
        self._agent.spec = evolve(agent.spec, llm=llm)
        self._scope = NullScope(parts=parts, session_id=session_id, workspace_root=workspace_root)
        self._scope.tape = tape
        self.log = self._scope.log
        self._followed: object = None
        self._stand_ins: dict[AgentSpec, AgentSpec] = {}

    def open(self) -> None:
        """Give it the agent's context, which sees what the log holds so far."""
        self._agent.new_context(self._scope)

    def show(self, message: Message) -> None:
        """Pass a stored message through an override of `Context.add`, which may keep notes of it."""
        context = self._scope.context
        if context and type(context).add is not Context.add:
            context._admit(message)

    def begin_run(self, run_id: str, options: RunOptions, switched_to: LLM | None) -> None:
        """No gate, consumer or turn step hears of it."""
        scope = self._scope
        assert scope.context is not None
        run = scope.run = Run(self._agent.spec, scope.context, options)
        run.id, run.wiring, run.started = run_id, scope.wiring, True
        if switched_to:
            run.llm = switched_to
            run.wiring.models.offer(switched_to, self.log.state(Switched).to)
        scope.context._begin_run()

    def follow_handoffs(self, offline: Callable[[LLM], LLM]) -> None:
        """Go on as the agent that the log has handed the session to. `offline` stands in for its model."""
        run, path = self._scope.run, self.log.state(Handoffs).path
        assert run is not None
        if (path or self._followed) and self._followed != (run.id, path):
            self._followed = run.id, path
            follow(run, lambda spec: self._stand_ins.setdefault(spec, evolve(spec, llm=offline(spec.llm))))

    async def assemble(self, wrap_up: bool, output: OutputRequest | None = None) -> ModelRequest:
        """The request that the run would make next."""
        run = self._scope.run
        assert run is not None
        run.inputs.output = output
        token = running.set(run)
        try:
            return await run.assembler.assemble(wrap_up)
        finally:
            running.reset(token)
            await self._scope.tasks.aclose()
