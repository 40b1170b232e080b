"""Plugins' say in what the model sees."""

from collections.abc import Sequence
from typing import Protocol

from .._plugins.injection import resolved
from .messages import Message, Role
from .provider import LLMTool


class Projection(Protocol):
    name: str

    async def project(self, messages: list[Message]) -> Sequence[Message]:
        """Return the same objects for what is unchanged: they are encoded and recorded only once."""


async def apply_projections(
    projections: Sequence[Projection], messages: list[Message], tools: Sequence[LLMTool] = ()
) -> list[Message]:
    for projection in projections:
        held = (
            0
            if getattr(projection, "sees_system", False) or not messages
            else messages[0].role is Role.SYSTEM
        )
        extra = {"tools": tools} if getattr(projection, "sees_tools", False) else {}
        messages = [*messages[:held], *await resolved(projection.project(messages[held:], **extra))]
    return messages
