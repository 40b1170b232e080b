"""Learning from each call and each overflow, and closing a turn that has filled the window."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from itertools import takewhile

from minimal_agent import Role, SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.llm import (
    AudioPart,
    BadRequestError,
    ContentPart,
    ContextOverflowError,
    Facts,
    FilePart,
    LimitReached,
    Message,
    ModelFacts,
    ModelRequest,
    Models,
    TextPart,
    Usage,
)

from .compactor import ASSUMED_WINDOW, Compactor
from .gauge import BYTES_PER_TOKEN, stated_window
from .plan import latest_input

SMALLEST_RESERVE = 512
SMALLEST_SAMPLE = 100
SMALLEST_GUESS = 1000
WEIGHT = 0.3
WORTH_RECORDING = 0.04


class CompactionStep(TurnStep):
    def __init__(
        self, compactor: Compactor, session: SessionView, models: Models, facts: Facts | None = None
    ) -> None:
        self._compactor, self._session, self._models, self._facts = compactor, session, models, facts
        self._gauge = compactor.gauge
        self._averages: dict[str, float] = {}
        self._warned: set[str] = set()
        self._sent: list[Message] = []

    async def before_run(self) -> None:
        compactor, llm = self._compactor, self._models.current
        compactor.llm, compactor.size = llm, None
        facts = await self._facts.of(llm) if self._facts else ModelFacts()
        window = facts.context_window or llm.settings.context_window or llm.connection.context_window
        self._gauge.use(f"{llm.backend}:{llm.model}", window, facts.max_output_tokens)
        tasks, (place, _) = compactor.planned.plan.tasks, latest_input(self._session.transcript)
        if place not in tasks:
            compactor.planned.record(tasks=[*tasks[-1:], place])

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool:
        compactor = self._compactor
        if not compactor.alone:
            return False
        compactor.planned.record(forced=True)
        await assemble()
        if compactor.failure:
            raise compactor.failure
        return True

    async def before_call(self, request: ModelRequest) -> LimitReached | None:
        gauge, size, self._sent = self._gauge, self._compactor.size, request.messages
        if not size or not gauge.window or gauge.reserve < SMALLEST_RESERVE:
            return None
        if (
            gauge.tokens(size) <= gauge.window - gauge.reserve
            or self._session.transcript[-1].role != Role.TOOL
        ):
            return None
        return LimitReached(
            f"Stopped because the turn takes about {gauge.tokens(size):,} tokens even when compacted, which "
            f"leaves no room to go on (llm.context_window = {gauge.window}).",
            key="llm.context_window",
        )

    async def after_call(self, usage: Usage | None) -> None:
        gauge, size = self._gauge, self._compactor.size
        if not size or not usage or usage.estimated or usage.prompt_tokens < SMALLEST_SAMPLE:
            return
        if usage.passes:
            return  # their sum says nothing of one request's size
        sample = size / usage.prompt_tokens
        if sample > 2 * min(gauge.bytes_per_token, BYTES_PER_TOKEN) and sample > 1.5 * BYTES_PER_TOKEN:
            self._warn(usage.prompt_tokens, gauge.tokens(size))
            return
        average = self._averages.get(gauge.model, sample)
        average = self._averages[gauge.model] = average + WEIGHT * (max(sample, 1) - average)
        if abs(average / gauge.bytes_per_token - 1) > WORTH_RECORDING:
            gauge.note(bytes_per_token=round(average, 3))

    def _warn(self, reported: int, estimate: int) -> None:
        if estimate - reported > SMALLEST_GUESS and self._gauge.model not in self._warned:
            self._warned.add(self._gauge.model)
            logging.getLogger("minimal_agent").warning(
                "%s reported %d prompt tokens for a request of about %d. The server is probably cutting the "
                "prompt to its own context length, as Ollama does. Raise that (OLLAMA_CONTEXT_LENGTH), "
                "or set llm.context_window to it.",
                *(self._gauge.model, reported, estimate),
            )

    async def on_overflow(self, error: ContextOverflowError) -> bool:
        unanswered = takewhile(lambda message: message.role is not Role.ASSISTANT, reversed(self._sent))
        new_document = any(isinstance(part, FilePart | AudioPart) for part in _attachments(unanswered))
        window = stated_window(str(error)) or self._gauge.window or ASSUMED_WINDOW
        # A document's size is not estimated. If the rest is small, it is the document that does not fit.
        if new_document and self._gauge.tokens(self._compactor.size or 0) < window / 2:
            return False
        return self._count_as_too_big(error)

    async def on_rejected(self, error: BadRequestError) -> bool:
        """A limit on a request's bytes is a smaller window, when text alone is past it."""
        return error.status == 413 and not _attachments(self._sent) and self._count_as_too_big(error)

    def _count_as_too_big(self, error: BadRequestError) -> bool:
        """Make the request that failed count as too big, so that the next assembly compacts it."""
        gauge, size, fixed = self._gauge, self._compactor.size, self._compactor.fixed
        if not size:
            return False
        if stated := stated_window(str(error)):
            if stated < (gauge.window or stated + 1):
                gauge.note(learned=stated)
            if gauge.tokens(size) > stated:
                return True
        # If little but the prompt and tools was sent, no compaction helps, and a guess would only do harm.
        if fixed > size * 0.7 or gauge.tokens(size) < SMALLEST_GUESS:
            return False
        if stated and size > stated:
            self._averages[gauge.model] = rate = round(size / stated * 0.95, 3)
            gauge.note(bytes_per_token=rate)
        else:
            gauge.note(learned=gauge.tokens(size) * 3 // 4)
        return True

    async def after_run(self, outcome: RunOutcome) -> None:
        self._compactor.llm, self._sent = None, []


def _attachments(messages: Iterable[Message]) -> list[ContentPart]:
    parts = (part for each in messages if isinstance(each.content, list) for part in each.content)
    return [part for part in parts if not isinstance(part, TextPart)]
