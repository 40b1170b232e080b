"""Taking secrets out of what is made to be shared: cases, exports and reports."""

import os
from copy import copy
from functools import lru_cache
from typing import Any, TypeVar

import attrs
from pydantic import BaseModel

from minimal_agent.errors import scrub_credentials
from minimal_agent_plugins._shared.masking import secret_values

MARK = "[redacted]"
T = TypeVar("T")


class Redactor:
    """Replaces the values of secret variables, and what is shaped like a credential."""

    def __init__(self) -> None:
        self._secrets = [each for each in secret_values() if len(each) >= 8]
        self._variables = dict(os.environ)
        self._clean: dict[str, str] = {}
        self.count = 0
        """How many it replaced. A text that comes again counts once."""

    def without_known(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        return text

    def text(self, text: str) -> str:
        if text not in self._clean:
            clean = self._clean[text] = scrub_credentials(self.without_known(text), self._variables)
            if clean != text:
                self.count += max(1, clean.count(MARK) - text.count(MARK))
        return self._clean[text]

    def within(self, root: T) -> T:
        """A copy with each text redacted. What was one object in it is still one."""
        copies: dict[int, Any] = {}

        def visit(value: Any) -> Any:
            if value is None:
                return None
            if id(value) not in copies:
                copies[id(value)] = redacted(value)
            return copies[id(value)]

        def redacted(value: Any) -> Any:
            if type(value) is str:
                return value if value.startswith("data:") and ";base64," in value[:100] else self.text(value)
            if isinstance(value, list):
                return [visit(each) for each in value]
            if isinstance(value, dict):
                return {
                    visit(key): MARK if self._is_named_secret(key, each) else visit(each)
                    for key, each in value.items()
                }
            if isinstance(value, BaseModel) and vars(value).get("type") != "input_audio":
                return value.model_copy(update={name: visit(each) for name, each in value})
            if attrs.has(type(value)):
                value = copy(value)
                for field in attrs.fields(type(value)):
                    setattr(value, field.name, visit(getattr(value, field.name)))
            return value

        return visit(root)  # type: ignore[no-any-return]

    def _is_named_secret(self, key: object, value: object) -> bool:
        """As in a tool's arguments, where only its name gives a password away."""
        found = isinstance(value, str) and value not in ("", MARK) and _names_a_secret(str(key))
        self.count += found
        return found


@lru_cache(maxsize=1024)
def _names_a_secret(key: str) -> bool:
    return scrub_credentials(f'"{key}": "some-value"').endswith(f'"{MARK}"')
