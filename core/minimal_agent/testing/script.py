"""What a scripted model says."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen


@frozen
class Call:
    """A tool call in a scripted reply."""

    name: str
    arguments: Mapping[str, Any] | str = field(factory=dict)
    """A string is sent as it is, valid JSON or not."""
    id: str | None = None

    @property
    def arguments_json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@frozen
class Reply:
    """A scripted reply, for when a string or a `call` cannot say enough."""

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    finish_reason: str | None = None
    usage: tuple[int, int] | None = (10, 5)
    """Prompt and completion tokens. None reports nothing."""

    @property
    def finish(self) -> str:
        return self.finish_reason or ("tool_calls" if self.calls else "stop")


@frozen
class Raw:
    """An HTTP response given byte for byte. Only `ModelServer` can play it."""

    body: bytes | Iterable[bytes] = b""
    """Each item of an iterable is flushed by itself, so a generator can pause between them."""
    status: int = 200
    headers: Mapping[str, str] = field(factory=dict)
    cut: bool = False
    """Drop the connection instead of ending the response."""


Answer = str | Call | Reply | Raw
Step = Answer | Callable[[Any], Answer]


def call(name: str, /, **arguments: Any) -> Call:
    """A reply that calls one tool. For several, use `Reply(calls=[...])`."""
    return Call(name, arguments)


class Script:
    """Steps played once each, in order. A function is given the request and returns the answer."""

    def __init__(self, steps: Iterable[Step] | Callable[[Any], Answer] = ()) -> None:
        """One function in place of the list answers every request."""
        self._always = steps if callable(steps) else None
        self._steps = [] if callable(steps) else list(steps)
        self._lock = threading.Lock()
        self._played = 0
        self.problems: list[str] = []

    def add(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def answer(self, request: Any) -> Reply | Raw:
        with self._lock:
            self._played += 1
            number = self._played
            step = self._always or (self._steps.pop(0) if self._steps else None)
        if step is None:
            raise AssertionError(f"the script has no reply for request {number}")
        answer = step(request) if callable(step) else step
        if isinstance(answer, str):
            return Reply(answer)
        if isinstance(answer, Raw):
            return answer
        reply = Reply(calls=[answer]) if isinstance(answer, Call) else answer
        calls = [
            evolve(each, id=f"call_{number}_{i}") if each.id is None else each
            for i, each in enumerate(reply.calls)
        ]
        return evolve(reply, calls=calls)

    def assert_done(self) -> None:
        """Fail if a request went wrong or a step was never played."""
        if self.problems:
            raise AssertionError("; ".join(self.problems))
        if self._steps:
            raise AssertionError(f"the script was not used up: {self._steps!r} is left")
