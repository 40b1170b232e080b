"""Checking a task, and the answer that it asks for, before anything is stored."""

from collections.abc import Sequence

from .._engine.loop.answers import validators_of
from .._engine.loop.options import RunOptions
from .._model.chooser import chooser
from .._values.messages import ContentPart, Message, Role
from ..errors import ConfigError, InvalidInputError


def task_message(prompt: str | Sequence[ContentPart]) -> Message:
    content = prompt if isinstance(prompt, str) else list(prompt)
    if not (content.strip() if isinstance(content, str) else content):
        raise InvalidInputError("The prompt is empty.")
    return Message(role=Role.USER, content=content)


def check_output(options: RunOptions) -> None:
    if options.output not in (None, str):
        chooser().output_type(options.output)
    if not all(map(callable, validators_of(options))):
        raise ConfigError(f"validate= takes a function, or a list of them, not {options.validate!r:.80}.")
    if not isinstance(options.output_retries, int) or options.output_retries < 0:
        raise ConfigError(
            f"output_retries must be a whole number, 0 or more, not {options.output_retries!r}."
        )
