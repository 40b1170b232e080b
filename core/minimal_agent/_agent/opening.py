"""Making an agent's sessions, and going on with one after its model or the settings have changed."""

import logging
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.context.context import Context
from .._engine.context.setup import give_sources
from .._engine.loop.lifecycle import wait_for_left_run
from .._model.chooser import chooser
from .._model.llm import LLM
from .._storage.meta import DEFAULT_CONTEXT, META, SessionMeta
from .._storage.owners import ANY_OWNER, AnyOwner, Owner
from .._storage.store import Store
from .._values.events import CallResponded, Event
from .._values.loops import off_loop
from ..errors import (
    ConfigError,
    MinimalAgentError,
    SessionBusyError,
    SessionConfigMismatchError,
    SessionNotFoundError,
)
from .manager import ASKED, SessionManager
from .owners import acting_owner, calling_run
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

AUTO = "auto"
"""Stands for the embedded model, whose real name is known only once it is loaded."""
_log = logging.getLogger("minimal_agent")


async def create(
    agent: "Agent",
    workspace_root: Path | str | None,
    name: str | None,
    owner: Owner | None = None,
    manager: SessionManager | None = None,
    **fields: Any,
) -> Session:
    owner = acting_owner(owner)
    if Store not in agent.runtime.container.services:
        raise ConfigError("A session needs a store, and no selected plugin has one. Select 'store'.")
    await agent.llm.prepare()
    identity = _identity(agent, workspace_root)
    name = name or (None if agent.name == "default" else agent.name)
    home = manager or agent.session_manager
    session = await off_loop(lambda: home.create_session(**identity, agent=name, owner=owner, **fields))
    await _start(agent, session)
    return session


async def create_for_task(agent: "Agent", owner: Owner | None, session_id: str | None = None) -> Session:
    """For an `ask` that was given no session."""
    caller = calling_run()
    asked_by = caller.scope.session_id if caller else None
    callers = _callers_manager()
    manager = callers if callers and agent.session_manager.is_default else agent.session_manager
    session = await create(
        agent, agent.workspace_root, None, owner, manager, asked_by=asked_by, session_id=session_id
    )
    if asked_by and callers and callers.base_dir == manager.base_dir:
        # Some stores can note nothing during a run, and background work may outlast its session.
        with suppress(SessionBusyError, SessionNotFoundError, FileNotFoundError):
            await off_loop(callers.records(asked_by).annotate, f"{ASKED}/{session.session_id}", b"\n")
    return session


def _callers_manager() -> SessionManager | None:
    """That of the session whose tool or guardrail this is."""
    caller = calling_run()
    if caller is None:
        return None
    *_, top = caller.scope.lineage()
    manager = getattr(top, "manager", None)
    return manager if isinstance(manager, SessionManager) else None


async def _manager_with(agent: "Agent", session_id: str) -> SessionManager:
    """An agent that was given no manager keeps what a run asks of it with that run's session."""
    own = agent.session_manager
    callers = _callers_manager() if own.is_default else None
    if callers is None:
        return own
    stored = await off_loop(callers.records(session_id).read, META)
    return callers if stored else own


async def load(
    agent: "Agent", session_id: str, adopt: bool, owner: Owner | AnyOwner | None = None
) -> Session:
    meta, llm = await _read_meta(agent, session_id, owner), agent.llm
    # Where nobody named a model, a new default is no reason to refuse.
    unnamed = llm.endpoint.model == AUTO or (agent._model_from_settings and not llm.settings.model)
    keep_model = unnamed and not adopt and llm.backend == meta.backend
    return await _open(agent, meta, keep_model=keep_model, adopt=adopt)


async def load_under_own_model(agent: "Agent", session_id: str, owner: Owner | None) -> Session:
    """Whichever model made it. Call `adopt_model` before it is run."""
    meta = await _read_meta(agent, session_id, owner)
    identity = _identity(agent, agent.workspace_root)
    identity |= {"model": meta.model, "backend": meta.backend, "owner": meta.owner}
    manager = await _manager_with(agent, session_id)
    session = await off_loop(lambda: manager.load_session(session_id, **identity))
    await _start(agent, session)
    return session


async def adopt_model(agent: "Agent", session: Session) -> None:
    await off_loop(lambda: session.scope.adopt(model=agent.llm.model, backend=str(agent.llm.backend)))
    await _switch_back(session)


async def resume(agent: "Agent", session_id: str, owner: Owner | AnyOwner | None = ANY_OWNER) -> Session:
    meta = await _read_meta(agent, session_id, owner)
    if agent.context_cls is Context and meta.context_cls not in (None, DEFAULT_CONTEXT):
        # The class may keep from the model something that the transcript holds.
        raise SessionConfigMismatchError(
            f"Session {session_id} was made with the context class {meta.context_cls!r}. Resume it "
            "from the program that has that class, or drop the class with load_session(id, adopt=True)."
        )
    session = await _open(agent, meta, keep_model=agent._model_from_settings, adopt=True)
    await _drop_broken_switch(session)
    return session


async def listed(
    agent: "Agent", owner: Owner | None, status: str | Collection[str] | None, limit: int | None
) -> list[SessionMeta]:
    if limit is not None and limit < 0:
        raise ConfigError(f"limit must be 0 or more, not {limit!r}.")
    name = acting_owner(owner)

    def read() -> list[SessionMeta]:
        found = agent.session_manager.iter_sessions(owner=name, status=status)
        return list(islice((meta for meta in found if not meta.asked_by), limit))

    return await off_loop(read)


async def _read_meta(agent: "Agent", session_id: str, owner: Owner | AnyOwner | None) -> SessionMeta:
    asking = owner if owner is ANY_OWNER else acting_owner(owner)
    manager = await _manager_with(agent, session_id)
    await wait_for_left_run(manager.records(session_id).directory)
    return await off_loop(lambda: manager.read_meta(session_id, owner=asking))


async def _open(agent: "Agent", meta: SessionMeta, *, keep_model: bool, adopt: bool) -> Session:
    """With `keep_model`, the session goes on with the model that it has had, if that can still be used."""
    llm = today = agent.llm
    if keep_model:
        llm = await chooser().resumed(today, meta, agent.runtime, agent.name, agent.workspace_root)
    await llm.prepare()
    if llm is not today:
        # A copy, so that the prompt, sub-agents and side calls all follow the session's model.
        agent = agent._with_spec(evolve(agent.spec, llm=llm, reasoning=None, copy_of=agent.spec))
    manager, identity = await _manager_with(agent, meta.session_id), _identity(agent, agent.workspace_root)
    identity["owner"] = meta.owner  # it may have been given to another since it was checked
    session = await off_loop(lambda: manager.load_session(meta.session_id, **identity, adopt=adopt))
    await _start(agent, session)
    if llm is not today:
        _give_way(session, llm, today)
    elif (llm.backend, llm.model) != (meta.backend, meta.model):
        await _switch_back(session)
    return session


def _identity(agent: "Agent", workspace_root: Path | str | None) -> dict[str, Any]:
    return {
        "model": agent.llm.model,
        "backend": agent.llm.backend,
        "behavior_prompt": agent.behavior_prompt,
        "workspace_root": workspace_root,
        "context_cls": agent.context_cls,
    }


async def _start(agent: "Agent", session: Session) -> None:
    give_sources(agent.spec, session.context)
    await session.scope.wiring.start()
    session.scope.announce()


def _give_way(session: Session, own: LLM, today: LLM) -> None:
    """If a call shows that the session's own model is gone, today's answers it and is adopted."""
    models = session.scope.wiring.models
    models.offer(today)
    if own.fallbacks:
        return
    own.fallbacks, own.gives_way = [today], chooser().is_gone

    def adopt_once_answered(event: Event) -> None:
        if isinstance(event, CallResponded) and own.resting_until:
            stop_listening()
            models.own = today
            session.scope.adopt(model=today.model, backend=str(today.backend))

    stop_listening = session.scope.bus.listen(adopt_once_answered)


async def _drop_broken_switch(session: Session) -> None:
    """Undo a `/model` to what the settings no longer have or allow."""
    models = session.scope.wiring.models
    try:
        await models.current.prepare()
    except MinimalAgentError as error:
        _log.warning("Session %s goes back to %s. %s", session.session_id, models.own.model, error)
        await _switch_back(session)


async def _switch_back(session: Session) -> None:
    """Undo `/model`, unless another process is running the session."""
    models = session.scope.wiring.models
    if models.is_switched:
        with suppress(SessionBusyError):
            await models.switch(None)
