"""Taking a run's answer: checking it, sending it back, and finding it again after a restart."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ..._model.chooser import chooser
from ..._model.llm import LLM
from ..._storage.state import State
from ..._storage.states import Runs
from ..._values.messages import RAW_ARGUMENTS, Message, Role, ToolCall
from ..._values.model_errors import OutputValidationError
from ..._values.output import OutputRequest, OutputType
from ..._values.provider import SchemaSupport
from ...errors import ConfigError
from ..session.calling import call_with_services, require_services
from ..tools.arguments import mend_arguments
from ..tools.outcomes import Outcomes
from .batch import Batch
from .ending import Ending, Endings, Retry
from .options import RunOptions
from .terms import not_passed_again, type_name
from .written_calls import is_written_call

if TYPE_CHECKING:
    from ..session.scope import Scope
    from .run import Run

OUTPUT_TOOL = "final_result"
ACCEPTED = "Accepted, unless another call of this reply failed. If one did, answer again."
_FAILED = ("tool error:", "permission denied:", "invalid arguments:", "validation failed:")
_SUPPORT: Sequence[SchemaSupport] = ("never", "without_tools", "with_tools")


class Wanted(State):
    """What checks the latest task's answer, and how many answers to it were sent back."""

    name = "output"

    def reset(self) -> None:
        self.checks: Mapping[str, str] = {}
        """By the argument that gave each, as the caller would write it."""
        self.retries = 0

    def apply(self, data: Mapping[str, Any]) -> None:
        self.checks, self.retries = data.get("checks", self.checks), data["retries"]


def require_checks(scope: "Scope", options: RunOptions, goes_on: bool) -> None:
    """Before a run records anything. An unfinished task's answer must not come out unchecked."""
    for validator in validators_of(options):
        require_services(validator, scope, skip=1)
    if goes_on and not options.work and scope.log.state(Runs).last_status not in ("completed", "limit"):
        checks = scope.log.state(Wanted).checks
        if missing := [text for name, text in checks.items() if getattr(options, name) is None]:
            raise not_passed_again(scope, missing, "agent.ask(None, session=..., ...)")


def validators_of(options: RunOptions) -> Sequence[Callable[..., object]]:
    given = options.validate
    return () if given is None else given if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]


async def validated(value: Any, kind: OutputType | None, scope: "Scope", options: RunOptions) -> Any:
    """The value as the validators leave it. Raises `Retry` if one refuses it."""
    for validator in validators_of(options):
        returned = await call_with_services(validator, scope, value, given=options.services)
        if returned is False and value is False:
            raise TypeError(
                f"{_label(validator)} returned False for the answer False, which could accept it or "
                "refuse it. Return None to accept it, or raise Retry."
            )
        if returned is False:
            raise Retry("The answer was not accepted.")
        if returned is None or returned is True or returned is value:
            continue
        if not (kind.is_instance(returned) if kind else isinstance(returned, type(value))):
            raise TypeError(
                f"{_label(validator)} returned a {type(returned).__name__} that is not of the output's "
                "type. Return the value or None to accept an answer, and raise Retry to refuse it."
            )
        value = returned
    return value


class Answers:
    """One run's. Each `take` method but `take_calls` says whether the run now has its answer."""

    def __init__(self, run: "Run") -> None:
        self._run, self._log, options = run, run.scope.log, run.options
        self._wanted, self._endings = self._log.state(Wanted), self._log.state(Endings)
        self._accepted: dict[str, Any] = {}
        """The checked values of the output tool's calls."""
        self._answered_in_words = self._format_was_refused = False
        last_status = self._log.state(Runs).last_status
        self._goes_on = run.resumed and last_status != "completed"
        self.type: OutputType | None = None
        """None for text."""
        checks = {}
        if options.output not in (None, str):
            self.type = chooser().output_type(options.output)
            checks["output"] = f"output={type_name(options.output)}"
        if validators_of(options):
            checks["validate"] = "validate=..."
        retries = self._wanted.retries if self._goes_on and last_status != "error" else 0
        if (checks, retries) != (self._wanted.checks, self._wanted.retries):
            self._wanted.record(checks=checks, retries=retries)

    @property
    def tool_name(self) -> str:
        name = OUTPUT_TOOL
        while name in self._run.wiring.catalog.by_name:
            name += "_"
        return name

    def request(self) -> OutputRequest | None:
        """How the next call asks for the answer."""
        if self.type is None:
            return None
        run, name, schema = self._run, self.type.description["name"], self.type.description["schema"]
        # A fallback is sent the same request.
        support = min((_support(llm, schema) for llm in (run.llm, *run.llm.fallbacks)), key=_SUPPORT.index)
        if self._format_was_refused:
            support = "never"
        is_last_chance = run.llm.profile or self._wanted.retries >= run.options.output_retries
        if support == "without_tools" and self._answered_in_words and is_last_chance:
            # It is done with its tools and will not call ours. With none, the server enforces the schema.
            return OutputRequest(name, schema, "instead_of_tools", self.tool_name)
        return OutputRequest(name, schema, support, self.tool_name)

    def give_up_format(self, error: Exception) -> bool:
        """Whether the server refused `response_format`, so that the call is worth making with the tool."""
        asked = self._run.inputs.output
        if not (asked and asked.uses_format(self._run.wiring.catalog.offered)):
            return False
        self._format_was_refused = chooser().refuses_format(error)
        return self._format_was_refused

    async def take_stored(self) -> bool:
        """What a run that was cut short had got, just before it would have ended."""
        if not self._goes_on:
            self._forget_endings()
        if await self.take_ending():
            return True
        text = self._stored_reply()
        if text is None:
            return False
        self._run.text = self._run.whole_text(text, self._log.live[:-1])
        return await self.take_text(text)

    async def take_text(self, text: str) -> bool:
        """That of the latest reply."""
        text = self._run.whole_text(text, self._log.live[:-1])
        try:
            self._run.output = await self._validated(self._parsed(text))
        except Retry as retry:
            self._ask_again(retry, text)
            return False
        return True

    def mark_calls(self, calls: Sequence[ToolCall]) -> None:
        """Record which of a reply's calls are answers, since a program's own tool may have the usual name."""
        for call in calls:
            if self.type and call.name == self.tool_name:
                self._log.state(Outcomes).record(id=call.id, is_answer=True)

    async def take_calls(self, batch: Batch) -> None:
        """Give the output tool's calls their results. They are answers, so no guard rules on them."""
        if self.type is None:
            return
        name = self.tool_name
        calls = [each for each in batch.open_calls if each.name == name]
        if not self._accepted and any(each.arguments != calls[0].arguments for each in calls):
            retry = Retry("One reply gave several different answers.")
            for call in calls:
                batch.land(call, _result(call, f"tool error: {retry}\nCall {name} once."))
            self._count(retry, json.dumps([each.arguments for each in calls], ensure_ascii=False))
            return
        for call in calls:
            if self._accepted:
                batch.land(call, _result(call, "Ignored: an earlier answer was accepted."))
                continue
            text = call.arguments.get(RAW_ARGUMENTS) or json.dumps(call.arguments, ensure_ascii=False)
            try:
                self._accepted[call.id] = await self._validated(self._parsed(str(text)))
            except Retry as retry:
                batch.land(call, _result(call, f"tool error: {retry}\nCall {name} again."))
                self._count(retry, str(text))
            else:
                self._endings.end_with(call.id, call.arguments, text, self._run.scope.view.redact_json)
                batch.land(call, _result(call, ACCEPTED))

    async def take_ending(self) -> bool:
        """The value that a call of the latest reply gave."""
        run, ending = self._run, self._endings.first()
        if ending is None:
            return False
        if self._was_premature(ending):
            self._forget_endings()
            if run.reader_queue:
                run.reader_queue.discard("Another call of the same reply failed.")
            return False
        try:
            run.output = await self._value_of(ending)
        except Retry as retry:
            self._forget_endings()
            self._close_with(ending.text)
            self._ask_again(retry, ending.text)
            return False
        await run.hand_over(self._close_with(ending.text))
        return True

    def is_written_call(self, text: str) -> bool:
        """Whether a reply is a tool call in words, which a lenient type would take for an answer."""
        tools, asked = self._run.wiring.catalog.offered, self._run.inputs.output
        if asked is None:
            return is_written_call(text, tools)
        describes_calls = re.search(r'"(arguments|parameters|args|input)":', json.dumps(asked.schema))
        return not describes_calls and is_written_call(text, asked.tools(tools))

    def send_back(self, reason: str) -> None:
        """Tell the model, and whoever reads the stream, that its reply was no answer."""
        if self._run.reader_queue:
            self._run.reader_queue.discard(reason)
        self._run.context.add(Message(role=Role.USER, content=reason))

    def _forget_endings(self) -> None:
        self._endings.clear()
        self._accepted.clear()

    def _was_premature(self, ending: Ending) -> bool:
        """Whether the model answered beside a call that then failed, and so may claim what did not happen."""
        since = takewhile(lambda message: message.role is not Role.ASSISTANT, reversed(self._log.live))
        results = {message.tool_call_id: message.text for message in since if message.role is Role.TOOL}
        is_answer = results.get(ending.call_id) == ACCEPTED
        return is_answer and any(text.startswith(_FAILED) for text in results.values())

    def _close_with(self, text: str) -> list[Message]:
        """Some providers refuse a user's message straight after a tool's result."""
        last = self._log.live[-1]
        if last.role is not Role.ASSISTANT:
            return self._run.add_reply(Message(role=Role.ASSISTANT, content=text or "Done."))
        self._run.text = last.text
        return []

    async def _value_of(self, ending: Ending) -> Any:
        if ending.call_id in self._accepted:
            return self._accepted[ending.call_id]
        if self.type is None:
            return await self._validated(ending.text if self._run.options.output is str else ending.value)
        if ending.is_stored:
            return await self._validated(self._parsed(json.dumps(ending.value)))
        try:
            value = self.type.convert(ending.value)
        except OutputValidationError as error:  # the program's mistake, which the model cannot mend
            raise self._failure(str(error), ending.text) from None
        return await self._validated(value)

    def _parsed(self, text: str) -> Any:
        self._answered_in_words = False
        if self.type is None:
            return text
        try:
            return self.type.parse(text)
        except OutputValidationError as error:
            with suppress(
                ValueError, RecursionError
            ):  # a weak model may send a list or an object as a string
                mended = mend_arguments(json.loads(text), self.type.description["schema"])
                return self.type.parse(json.dumps(mended))
            self._answered_in_words = not text.lstrip().startswith(("{", "["))
            raise Retry(str(error)) from None

    async def _validated(self, value: Any) -> Any:
        return await validated(value, self.type, self._run.scope, self._run.options)

    def _ask_again(self, retry: Retry, text: str) -> None:
        self._count(retry, text)
        run, asked, how = self._run, self.request(), "Answer again."
        if asked and asked.uses_format(run.wiring.catalog.offered):
            how = "Answer again, with the JSON alone."
        elif asked:
            how = f"Answer again, by calling {asked.tool_name}."
        run.context.add(Message(role=Role.USER, content=f"{retry}\n{how}"))

    def _count(self, retry: Retry, text: str) -> None:
        run, retries = self._run, self._wanted.retries
        if run.reader_queue:
            run.reader_queue.discard(str(retry))
        if retries >= run.options.output_retries:
            raise self._failure(
                f"{retry} (Gave up at attempt {retries + 1}: see output_retries.)", text
            ) from None
        self._wanted.record(retries=retries + 1)

    def _failure(self, message: str, text: str) -> OutputValidationError:
        error = OutputValidationError(message)
        error.session_id, error.usage, error.text = self._run.scope.session_id, self._run.usage, text
        return error

    def _stored_reply(self) -> str | None:
        log = self._log
        if not log.live or log.state(Runs).last_status != "interrupted":
            return None
        last = log.live[-1]
        if last.role is not Role.ASSISTANT or last.tool_calls or not last.text:
            return None
        later = (run.data["status"] for _, run in log.live_of(Runs.name) if run.at > log.index_of[id(last)])
        # If a run has ended since, it left this reply, perhaps cut short.
        return last.text if set(later) <= {"interrupted", "running"} else None


def _label(validator: object) -> str:
    return f"The validator {getattr(validator, '__name__', validator)}"


def _support(llm: LLM, schema: Mapping[str, Any]) -> SchemaSupport:
    with suppress(ConfigError):  # a fallback that cannot be used has no say
        return llm.connection.schema_support(schema)
    return "with_tools"


def _result(call: ToolCall, text: str) -> Message:
    return Message(role=Role.TOOL, tool_call_id=call.id, content=text)
