"""What a check is given and what it answers."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import field, frozen
from pydantic_core import to_jsonable_python

from minimal_agent import AskResult, ConfigError, ToolCallResult
from minimal_agent.plugins import resolved
from minimal_agent_plugins._shared.answer_schema import SchemaAnswer
from minimal_agent_plugins._shared.text import sendable
from minimal_agent_plugins.environment.api import Environment

from .results import Status, Verdict

if TYPE_CHECKING:
    from .cases import Case

MAX_SHOWN = 2000


@frozen
class Outcome:
    """What an attempt left behind, for the checks to look at."""

    case: "Case"
    results: Sequence[AskResult[Any]]
    """One for each turn."""
    workspace: Path
    services: dict[type, object] = field(factory=dict, kw_only=True)
    """The objects that this attempt's tools were given."""
    tool_names: Collection[str] = field(default=(), kw_only=True)
    """Those of the agent's tools, offered or hidden."""
    environment: Environment | None = field(default=None, kw_only=True)
    """Where commands run."""
    ask_judge: Callable[[str, str | None], Awaitable[str]] | None = field(default=None, kw_only=True)
    """Sends a prompt to the named model, or to the default judge, with no tools. Returns the reply."""

    @property
    def text(self) -> str:
        """The last answer. A typed one is given as JSON, unless it is a string."""
        if self.case.output is None:
            return self.results[-1].text
        value = to_jsonable_python(self.output)
        return value if isinstance(value, str) else shown(value)

    @property
    def output(self) -> Any:
        """The last answer, of the case's `output` type."""
        output = self.results[-1].output
        return output.root if isinstance(output, SchemaAnswer) else output

    @property
    def tool_calls(self) -> list[ToolCallResult]:
        """The calls of all the turns."""
        return [call for result in self.results for call in result.tool_calls]


class Check(ABC):
    """One thing that must be true after a case has run."""

    kind: str

    @property
    @abstractmethod
    def expected(self) -> str:
        """Ends the sentence "expected ..."."""

    @abstractmethod
    async def test(self, outcome: Outcome) -> tuple[bool, str]:
        """Whether it holds, and what was found. Raises if it cannot tell."""


@frozen
class Function(Check):
    """The user's own function of the `Outcome`."""

    function: Callable[[Outcome], Any]
    kind = "function"

    @property
    def expected(self) -> str:
        return f"{getattr(self.function, '__name__', 'the function')} to pass"

    async def test(self, outcome: Outcome) -> tuple[bool, str]:
        try:
            answer = await resolved(await asyncio.to_thread(self.function, outcome))
        except AssertionError as error:
            return False, str(error) or "a failed assertion"
        match answer:
            case bool():
                return answer, str(answer)
            case (bool() as passed, str() as reason):
                return passed, reason
        # None could be a forgotten `return` or a `re.search` that found nothing, so it is no pass.
        raise ConfigError(f"it returned {answer!r}. Return True, False or (False, 'why').")


def shown(value: object) -> str:
    """A value in quotes or as JSON, so that its ends and its white space can be seen."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _cut(text: str) -> str:
    if len(text) > MAX_SHOWN:
        half = MAX_SHOWN // 2
        text = f"{text[:half]} [{len(text) - MAX_SHOWN:,} characters left out] {text[-half:]}"
    return sendable(text)


async def run_checks(outcome: Outcome) -> list[Verdict]:
    """Run each of the case's checks, in order. One that raises is an error, and the rest still run."""
    verdicts = []
    for check in outcome.case.expect:
        status: Status
        try:
            passed, got = await check.test(outcome)
            status = "passed" if passed else "failed"
        except Exception as error:
            status = "error"
            got = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
        link = "but could not tell:" if status == "error" else "got"
        detail = f"expected {_cut(check.expected)}, {link} {_cut(got)}"
        verdicts.append(Verdict(check=check.kind, status=status, detail=detail))
    return verdicts
