"""What `Agent.ask` returns."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal

from attrs import field, frozen
from typing_extensions import TypeVar

from ..._values.codec import dump
from ..._values.messages import Citation, Message, ProviderToolUse
from ..._values.replies import Usage
from ...errors import RunNotCompletedError
from ..session.question import Question
from ..tools.outcomes import ToolCallResult

T = TypeVar("T", covariant=True, default=Any)
RunStatus = Literal[
    "completed",
    "waiting",
    "max_turns",
    "limit",
    "truncated",
    "cancelled",
    "interrupted",
    "abandoned",
    "error",
]


@frozen(kw_only=True)
class AskResult(Generic[T]):
    """How a run ended, and what it answered."""

    text: str
    """The run's last reply."""
    _output: T = field(alias="output")
    status: RunStatus
    reason: str | None
    """Why the run stopped, unless it completed."""
    usage: Usage
    """Of this run, with its sub-agents."""
    session_id: str
    agent: str = "default"
    """The name of the agent that answered. After a handoff, it is not the one that was asked."""
    model: str | None = None
    """The model that gave the run's last reply, which may be a fallback. None if none was called."""
    backend: str | None = None
    """That model's backend."""
    reused: bool = False
    """Whether this is the stored result of an earlier call, so that nothing was run."""
    questions: Sequence[Question] = ()
    """What the run waits for, if its status is "waiting"."""
    messages: list[Message] = field(factory=list, repr=False)
    """The whole conversation, without the system prompt. `history=` takes it."""
    new_messages: list[Message] = field(factory=list, repr=False)
    """The last of the `messages`: those that this call added, from its prompt on."""
    _read_calls: Callable[[], list[ToolCallResult]] = field(default=list, repr=False, eq=False)

    @property
    def output(self) -> T:
        """Of the type that was asked for, or else the text. Raises unless the run completed."""
        if self.status != "completed":
            where = f" in session {self.session_id}" if self.session_id else ""
            why = f" {self.reason}" if self.reason else ""
            error = RunNotCompletedError(
                f"The run{where} has no output, since its status is {self.status!r}.{why} "
                "Check result.status before you read result.output."
            )
            error.session_id = self.session_id or None
            raise error
        return self._output

    @property
    def tool_calls(self) -> list[ToolCallResult]:
        """The calls that this run made or settled, each with its outcome. An answer's has its turn's."""
        return self._read_calls()

    @property
    def citations(self) -> list[Citation]:
        """The sources that this call's replies cite, each once. A message's own list has every span."""
        first: dict[object, Citation] = {}
        for message in self.new_messages:
            for each in message.citations or ():
                first.setdefault(each.url or each.title or each, each)
        return list(first.values())

    @property
    def provider_tool_uses(self) -> list[ProviderToolUse]:
        """Each use of a vendor's own tool in this call, in order, with its failure if it had one."""
        uses: dict[object, ProviderToolUse] = {}
        for message in self.new_messages:
            for each in message.provider_tool_uses or ():
                # A use that was paused fails in a later reply, which does not repeat its input.
                begun = uses.get(each.id) if each.error and not each.input else None
                if begun:
                    uses[each.id] = begun.model_copy(update={"error": each.error})
                else:
                    uses[object() if each.id in uses else each.id] = each
        return list(uses.values())

    @property
    def cost_usd(self) -> float | None:
        """None if a price is unknown."""
        return self.usage.cost_usd

    @property
    def messages_json(self) -> str:
        """The `messages` as text to store. `history=` takes it as it is."""
        return _as_json(self.messages)

    @property
    def new_messages_json(self) -> str:
        """The same for the `new_messages`. `history=` takes a list of such texts."""
        return _as_json(self.new_messages)


def _as_json(messages: Sequence[Message]) -> str:
    return dump([message.model_dump(exclude_none=True) for message in messages]).decode()
