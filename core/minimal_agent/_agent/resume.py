"""Going on with a stored session after its model, or the settings, have changed."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from .._model.chooser import chooser
from .._model.llm import LLM
from .._storage.meta import SessionMeta
from .._values.events import CallResponded, Event
from ..errors import MinimalAgentError, SessionBusyError
from .session import Session

if TYPE_CHECKING:
    from .agent import Agent

AUTO = "auto"
"""Stands for the embedded model, whose real name is known only once it is loaded."""
_log = logging.getLogger("minimal_agent")


async def own_model(agent: "Agent", meta: SessionMeta) -> LLM:
    """The model that a session has had so far. It is the agent's if that one cannot be used any more."""
    return await chooser().resumed(agent.llm, meta, agent.runtime, agent.name, agent.workspace_root)


def give_way(session: Session, own: LLM, today: LLM) -> None:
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


async def drop_broken_switch(session: Session) -> None:
    """Undo a `/model` to what the settings no longer have or allow."""
    models = session.scope.wiring.models
    try:
        await models.current.prepare()
    except MinimalAgentError as error:
        _log.warning("Session %s goes back to %s. %s", session.session_id, models.own.model, error)
        await switch_back(session)


async def switch_back(session: Session) -> None:
    """Undo `/model`, unless another process is running the session."""
    models = session.scope.wiring.models
    if models.is_switched:
        with suppress(SessionBusyError):
            await models.switch(None)
