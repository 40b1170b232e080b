"""What an agent is told: a prompt from a file, and a task."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from .._values import structured
from .._values.messages import ContentPart, Message, Role, TextPart
from ..errors import ConfigError


def read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"Cannot read the prompt {path}: {cause}.") from None


def task_message(prompt: str | Sequence[ContentPart], output: type[BaseModel] | None = None) -> Message:
    content = prompt if isinstance(prompt, str) else list(prompt)
    if not (content.strip() if isinstance(content, str) else content):
        raise ConfigError("The prompt is empty.")
    if output:
        note = structured.instruction(output)
        content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, TextPart(text=note)]
    return Message(role=Role.USER, content=content)
