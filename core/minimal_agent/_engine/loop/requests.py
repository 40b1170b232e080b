"""Turns that a caller may send again, and what came of each."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from attrs import asdict, define, frozen
from pydantic_core import to_jsonable_python

from ..._model.chooser import chooser
from ..._storage.queue import Queue
from ..._storage.state import State
from ..._storage.states import Runs
from ..._values.messages import Role
from ..._values.model_errors import OutputValidationError
from ..._values.replies import Usage
from ...errors import StoredOutputError
from ..session.question import Question
from ..session.scope import Scope
from .result import AskResult

if TYPE_CHECKING:
    from .run import Run

_UNFINISHED = ("error", "interrupted", "cancelled", "abandoned")


@frozen
class RequestKey:
    """What tells a request from others."""

    id: str
    digest: str = ""
    """Of its prompt, to catch an id that is used for two."""
    agent: str = ""
    """A digest of the agent that was asked, to catch an id that two agents use."""
    history: str = ""
    """A digest of the `history=` that came with it, to catch an id that two conversations use."""


@define
class Request:
    key: RequestKey
    start: int
    """The transcript's line at which it began."""
    end: int | None = None
    """The same for its end. None while it can go on."""
    result: Mapping[str, Any] | None = None


class Requests(State):
    """The turns that were given an `id`, or an answer."""

    name = "request"
    rewinds = False

    def reset(self) -> None:
        self.by_id: dict[str, Request] = {}
        self.current: Request | None = None
        """That of the session's latest message, unless it has completed."""
        self.answered: dict[str, tuple[Request, Mapping[str, Any]]] = {}
        """By a question's id: the request that asked it, and its fields."""

    def apply(self, data: Mapping[str, Any]) -> None:
        current = self.current
        if current and "question" in data:
            self.answered[data["question"]["id"]] = current, data["question"]
            current.end = current.result = None  # if it had stopped short, it has gone on since
        elif current and "result" in data:
            current.result, current.end = data["result"], data["line"]
            if data["result"]["status"] == "completed":
                self.current = None
        elif "key" in data:
            if current and current.end is None:
                current.end = data["line"]
            self.current = data["key"] and Request(RequestKey(**data["key"]), data["line"])
            if self.current:
                self.by_id[self.current.key.id] = self.current

    def begin(self, key: RequestKey | None) -> None:
        """Before a new message. The request before it can no longer go on."""
        if key or self.current:
            self.record(key=key and asdict(key), line=len(self._log.lines))

    def note_answer(self, question: Question) -> Request:
        """The request that an open question belongs to. A turn that had no id becomes one."""
        if self.current is None:
            line = self._log.state(Queue).taken[0][0]
            self.record(key={"id": f"answer to {question.id}"}, line=line)
        self.record(question=asdict(question))
        return self.answered[question.id][0]

    def is_settled(self, request: Request) -> bool:
        """Whether it has completed, or a later message has taken its place."""
        return request is not self.current

    def was_taken(self, request: Request) -> bool:
        """Not if a crash lost its message, or a guardrail withdrew it."""
        lines = self._log.lines[request.start : request.end]
        own = {id(each) for each in lines if each and each.role is Role.USER}
        return request.result is not None or any(id(each) in own for each in self._log.live)


def keep_result(run: "Run") -> None:
    """As a run ends. If it settles a request, a repeat of that gets the same result."""
    scope = run.scope
    requests = scope.log.state(Requests)
    if requests.current is None or run.status in _UNFINISHED or (run.options.work and run.source is None):
        return
    value = to_jsonable_python(run.output, bytes_mode="base64", fallback=str, round_trip=True)
    result = {
        "status": run.status,
        "reason": run.reason,
        "text": run.text,
        "agent": run.as_result().agent,
        "value": scope.view.redact_json(value),
        "text_is_value": _text_is_value(run),
    }
    requests.record(result=result, line=len(scope.log.lines))


def _text_is_value(run: "Run") -> bool:
    """If so it is parsed again, since not every type can read what it writes."""
    if run.options.output not in (None, str) and run.status == "completed":
        with suppress(Exception):  # the type's own code may raise anything
            return bool(chooser().output_type(run.options.output).parse(run.text) == run.output)
    return False


def kept_result(scope: Scope, request: Request, output: Any) -> AskResult:
    """Of a request that has ended. `output` is the type to give its value as."""
    kept = request.result or {"status": "cancelled", "reason": "A later message took its place."}
    value = kept.get("value")
    if output not in (None, str) and kept["status"] == "completed":
        text = kept["text"] if kept["text_is_value"] else json.dumps(value)
        try:
            value = chooser().output_type(output).parse(text)
        except OutputValidationError as error:
            raise StoredOutputError(
                f"This call has run before, and the result stored in session {scope.session_id} does not fit "
                f"output=. {error} Pass the type that it had, or use a new id to run it again."
            ) from None
    return AskResult(
        text=kept.get("text", ""),
        output=value,
        status=kept["status"],
        reason=kept["reason"],
        usage=Usage(cost_usd=0.0),
        session_id=scope.session_id or "",
        agent=kept.get("agent", "default"),
        reused=True,
    )


def reopen_failed_turn(scope: Scope, request: Request) -> None:
    """An error ends a deferred turn. It is taken up again, so that it keeps its options and limits."""
    queue = scope.log.state(Queue)
    if scope.run or queue.taken or scope.log.state(Runs).last_status != "error":
        return
    if any(line >= request.start and "deferred" in item.about for line, item in queue.ended[1]):
        queue.record(op="reopen")
