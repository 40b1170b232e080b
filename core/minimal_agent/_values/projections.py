"""Plugins' say in what the model sees."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .messages import Message, Role
from .provider import LLMTool

_running: ContextVar[tuple[type, ...]] = ContextVar("minimal_agent_projecting", default=())
"""The projections that this task is inside. A model call that one makes does not pass it again."""


class Projection(Protocol):
    """Changes what the model sees, and never the transcript."""

    name: str
    automatic: bool = True
    """Whether it runs when there is no `projections` setting to pick it."""
    protective: bool = False
    """If true it always runs, last, and on `llm.generate()` inside a run too."""
    sees_system: bool = False
    """Whether `project` gets the system message too."""
    sees_tools: bool = False
    """Whether `project` gets the offered schemas, as `tools=`."""
    needs_copy: bool = True
    """Whether `project` may change the list that it gets. If not, and it sees all of it, none is made."""

    async def project(self, messages: list[Message], *_: Any, **extra: Any) -> Sequence[Message]:
        """Return the same objects for what is unchanged: they are encoded and recorded only once."""


async def apply_projections(
    projections: Sequence[Projection], messages: list[Message], tools: Sequence[LLMTool] = ()
) -> list[Message]:
    outer = _running.get()
    for projection in projections:
        if type(projection) in outer:
            continue
        # Not `read_as`, which costs too much for every step.
        sees_system = getattr(projection, "sees_system", Projection.sees_system)
        sees_tools = getattr(projection, "sees_tools", Projection.sees_tools)
        protective = getattr(projection, "protective", Projection.protective)
        held = 1 if not sees_system and messages and messages[0].role is Role.SYSTEM else 0
        given = (
            messages[held:] if held or getattr(projection, "needs_copy", Projection.needs_copy) else messages
        )
        extra = {"tools": tools} if sees_tools else {}
        token = _running.set((*outer, type(projection))) if protective else None
        try:
            projected: Any = projection.project(given, **extra)
            rest = await projected if hasattr(projected, "__await__") else projected
            if rest is not messages:
                messages = [*messages[:held], *rest]
        finally:
            if token:
                _running.reset(token)
    return messages
