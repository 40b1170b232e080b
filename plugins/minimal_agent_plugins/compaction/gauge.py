"""What is known of a model's window and tokens. It is journaled, so that a replay decides alike."""

import re
from collections.abc import Mapping
from typing import Any

from minimal_agent.session import State

BYTES_PER_TOKEN = 4.0
_STATED = re.compile(
    r"(?:maximum (?:context|prompt) length is|context size \(|n_ctx\W{1,3}|tokens allowed \(|tokens >"
    r"|configured limit of) ?(\d[\d,]{2,11})",
    re.IGNORECASE,
)


def stated_window(error: str) -> int | None:
    found = _STATED.search(error)
    return int(found[1].replace(",", "")) or None if found else None


class Gauge(State):
    name = "compaction.gauge"
    rewinds = False

    def reset(self) -> None:
        self.model = ""
        self._known: dict[str, dict[str, Any]] = {"": {}}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.model = data["model"]
        self._known.setdefault(self.model, {}).update(data)

    def note(self, **values: Any) -> None:
        self.record(model=self.model, **values)

    def use(self, model: str, declared: int | None, output: int | None) -> None:
        known = self._known.get(model, {})
        if (self.model, known.get("declared"), known.get("output")) != (model, declared, output):
            # A window that the user has just set replaces one that was learned.
            learned = known.get("learned") if known.get("declared") == declared else None
            self.record(model=model, declared=declared, output=output, learned=learned)

    @property
    def window(self) -> int | None:
        known = self._known[self.model]
        return known.get("learned") or known.get("declared")

    @property
    def is_declared(self) -> bool:
        return bool(self._known[self.model].get("declared"))

    @property
    def output(self) -> int | None:
        return self._known[self.model].get("output")

    @property
    def reserve(self) -> int:
        """The tokens kept free for a reply."""
        window = self.window or 0
        return min(max(self.output or 0, window // 8), window // 4)

    @property
    def bytes_per_token(self) -> float:
        return float(self._known[self.model].get("bytes_per_token", BYTES_PER_TOKEN))

    @property
    def prompt_size(self) -> int:
        """Of the last request's system prompt."""
        return int(self._known[self.model].get("prompt_size", 0))

    def tokens(self, size: int) -> int:
        return round(size / self.bytes_per_token)

    def is_too_few(self, tokens: int, size: int) -> bool:
        """Whether a reported count is far below what a request of this size must have had."""
        return size > tokens * max(2 * min(self.bytes_per_token, BYTES_PER_TOKEN), 1.5 * BYTES_PER_TOKEN)

    def size(self, tokens: float) -> int:
        return int(tokens * self.bytes_per_token)
