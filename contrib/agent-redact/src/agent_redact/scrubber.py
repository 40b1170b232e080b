"""The secrets that a session knows of, and their removal from messages."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, Field

from minimal_agent import ConfigError, Message
from minimal_agent.config import ADD, Config, variables
from minimal_agent.llm import TextPart, ToolCall
from minimal_agent.plugins import off_loop

from .patterns import MARK, scrub

T = TypeVar("T")

MIN_LENGTH = 8
MAX_KNOWN = 1000
# By the name's end, so that GIT_AUTHOR_NAME and TOKEN_FILE are left alone.
_SECRET_NAME = re.compile(r"(?:(?:\b|_|api)key|(?:\b|_)pass|token|secret|passw(?:or)?d|passphrase)$", re.I)
_TEXT_FIELDS = {
    Message: ("content", "reasoning", "tool_calls"),
    TextPart: ("text",),
    ToolCall: ("arguments",),
}


class RedactConfig(BaseModel):
    variables: Annotated[list[str], ADD] = Field(default_factory=list)


class Scrubber:
    """It reads the secrets once in a session, so that what was sent before is sent the same again."""

    def __init__(self, settings: RedactConfig, config: Config) -> None:
        self._named = {name.strip().upper() for name in settings.variables}
        self._config = config
        self._known: set[str] | None = None

    async def clean(self, value: T) -> T:
        """Text, messages or a list of them. Whatever holds no secret stays the same object."""
        return await off_loop(self._clean, value)

    def _clean(self, value: T) -> T:
        if self._known is None:
            self._known = self._read()
        cleaned: T = _walk(value, self._known)
        return cleaned

    def _read(self) -> set[str]:
        pairs = [*variables().items(), *(p for layer in self._config.layers for p in _strings(layer.values))]
        values = {
            value
            for name, value in pairs
            if (name in self._named or (_SECRET_NAME.search(name) and len(value) >= MIN_LENGTH))
            and value not in MARK
            and not value.startswith("${")
        }
        if len(values) > MAX_KNOWN:
            raise ConfigError(f"redact: the environment and settings hold over {MAX_KNOWN} secrets.")
        return {form for value in values for form in _forms(value)}


def _forms(value: str) -> tuple[str, ...]:
    escaped = (json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return (value, *escaped, quote(value, safe="", errors="replace"))


def _strings(table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _strings(value)
        elif isinstance(value, str) and value.strip():
            yield name, value.strip()


def _walk(value: Any, known: set[str]) -> Any:
    if isinstance(value, str):
        return scrub(value, known)
    new: Any = value
    if isinstance(value, list):
        new = [_walk(item, known) for item in value]
    elif isinstance(value, dict):
        new = {_walk(key, known): _walk(item, known) for key, item in value.items()}
    elif names := next((names for kind, names in _TEXT_FIELDS.items() if isinstance(value, kind)), None):
        new = value.model_copy(update={name: _walk(getattr(value, name), known) for name in names})
    return value if new == value else new
