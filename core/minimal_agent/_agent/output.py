"""Asking for an answer of a given type."""

from collections.abc import Sequence

from pydantic import BaseModel

from .._values import structured
from .._values.messages import ContentPart, Message, Role, TextPart
from ..errors import ConfigError


def task_message(prompt: str | Sequence[ContentPart], output: type[BaseModel] | None = None) -> Message:
    content = prompt if isinstance(prompt, str) else list(prompt)
    if not (content.strip() if isinstance(content, str) else content):
        raise ConfigError("The prompt is empty.")
    if output:
        note = structured.instruction(output)
        content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, TextPart(text=note)]
    return Message(role=Role.USER, content=content)
