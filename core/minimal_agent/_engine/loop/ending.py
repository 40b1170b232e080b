"""How a tool call ends its run with a value, or sends the model back to try again."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import frozen
from pydantic_core import to_jsonable_python

from ..._storage.state import State
from ..._values.messages import Role
from ..tools.base import ToolError


class Retry(ToolError):
    """Raise it in a validator or a tool. The model reads the reason, and tries again."""


@frozen
class Ending:
    call_id: str
    text: str
    """Stored as the run's last reply."""
    value: Any
    is_stored: bool = False
    """Whether the value was read from the journal, and so is plain JSON data."""


class Endings(State):
    """The values that the latest reply's calls gave. The loop looks here when their batch is done."""

    name = "ending"

    def reset(self) -> None:
        self._by_call: dict[str, Ending] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if data:
            self._by_call[data["id"]] = Ending(data["id"], data["text"], data["value"], is_stored=True)
        else:
            self.reset()

    def end_with(
        self, call_id: str, value: Any, text: str, redact: Callable[[Any], Any] | None = None
    ) -> None:
        """Call it before the call's result lands. The batch's other calls still run.

        `redact` takes from JSON data what the session must not store.
        """
        stored = {"text": text, "value": to_jsonable_python(value, bytes_mode="base64", fallback=str)}
        self.record(id=call_id, **{key: redact(each) if redact else each for key, each in stored.items()})
        self._by_call[call_id] = Ending(call_id, text, value)

    def first(self) -> Ending | None:
        """In the order of the reply's calls."""
        if not self._by_call:
            return None
        replies = (each for each in reversed(self._log.live) if each.role is Role.ASSISTANT)
        calls = next((reply.tool_calls for reply in replies if reply.tool_calls), [])
        return next((self._by_call[call.id] for call in calls if call.id in self._by_call), None)

    def clear(self) -> None:
        if self._by_call:
            self.record()
