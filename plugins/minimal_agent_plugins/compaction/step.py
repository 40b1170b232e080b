"""Learning from each call, and closing a turn that has filled the window."""

from collections.abc import Awaitable, Callable

from minimal_agent import Role, SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.llm import Facts, LimitReached, ModelFacts, ModelRequest, Models, Usage
from minimal_agent_plugins._shared.log import log

from .compactor import Compactor
from .overflow import SMALLEST_GUESS
from .plan import latest_input
from .sizes import prompt_size

SMALLEST_RESERVE = 512
SMALLEST_SAMPLE = 100
WEIGHT = 0.3
WORTH_RECORDING = 0.04
BYTES_WORTH_RECORDING = 200


class CompactionStep(TurnStep):
    def __init__(
        self, compactor: Compactor, session: SessionView, models: Models, facts: Facts | None = None
    ) -> None:
        self._compactor, self._session, self._models, self._facts = compactor, session, models, facts
        self._gauge = compactor.gauge
        self._warned: set[str] = set()

    async def before_run(self) -> None:
        await self._use_model()
        planned, (place, _) = self._compactor.planned, latest_input(self._session.transcript)
        if place not in planned.plan.tasks:
            planned.record(tasks=[*planned.plan.tasks[-1:], place])

    async def after_handoff(self) -> None:
        await self._use_model()

    async def _use_model(self) -> None:
        compactor, llm = self._compactor, self._models.current
        compactor.llm, compactor.size, compactor.overflows = llm, None, 0
        facts = await self._facts.of(llm) if self._facts else ModelFacts()
        window = facts.context_window or llm.settings.context_window or llm.connection.context_window
        self._gauge.use(f"{llm.backend}:{llm.model}", window, facts.max_output_tokens)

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
        gauge, size = self._gauge, self._compactor.size
        self._compactor.sent = request.messages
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
        self._compactor.overflows = 0
        prompt = prompt_size(self._compactor.sent)
        if size and abs(prompt - gauge.prompt_size) > BYTES_WORTH_RECORDING:
            gauge.note(prompt_size=prompt)
        if not size or not usage or usage.estimated or usage.prompt_tokens < SMALLEST_SAMPLE:
            return
        if usage.passes:
            return  # their sum says nothing of one request's size
        sample = size / usage.prompt_tokens
        if gauge.is_too_few(usage.prompt_tokens, size):
            self._warn(usage.prompt_tokens, gauge.tokens(size))
            return
        average = self._compactor.averages.get(gauge.model, sample)
        average = self._compactor.averages[gauge.model] = average + WEIGHT * (max(sample, 1) - average)
        if abs(average / gauge.bytes_per_token - 1) > WORTH_RECORDING:
            gauge.note(bytes_per_token=round(average, 3))

    def _warn(self, reported: int, estimate: int) -> None:
        if estimate - reported > SMALLEST_GUESS and self._gauge.model not in self._warned:
            self._warned.add(self._gauge.model)
            log.warning(
                "%s reported %d prompt tokens for a request of about %d. The server is probably cutting the "
                "prompt to its own context length, as Ollama does. Raise that (OLLAMA_CONTEXT_LENGTH), "
                "or set llm.context_window to it.",
                *(self._gauge.model, reported, estimate),
            )

    async def after_run(self, outcome: RunOutcome) -> None:
        self._compactor.llm, self._compactor.sent = None, []
