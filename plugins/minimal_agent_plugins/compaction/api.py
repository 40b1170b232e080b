"""For front ends: compact now, and how full the window is."""

from attrs import frozen

from minimal_agent import Agent, ConfigError, Session
from minimal_agent.config import AgentSettings
from minimal_agent.llm import Facts, Models
from minimal_agent.tools import Catalog

from .compactor import Compacted, Compactor, TooBigError
from .projections import Compacting, Window
from .sizes import prompt_size
from .summary import SummaryError

__all__ = ["Compacted", "ContextUse", "SummaryError", "TooBigError", "compact", "context_use"]

MAX_INSTRUCTIONS = 2000


@frozen
class ContextUse:
    """How full the model's window is."""

    tokens: int
    """An estimate for the next request."""
    window: int | None
    summary: str


async def context_use(agent: Agent, session: Session) -> ContextUse:
    """It calls no model and writes nothing."""
    compactor = await _compactor(agent, session)
    models, facts = await session.provide(Models), await session.provide(Facts)  # type: ignore[type-abstract]
    gauge, size = compactor.gauge, compactor.size
    window = gauge.window
    if not (size and session.running):
        if catalog := await session.provide(Catalog):
            await catalog.refresh()
        messages = session.context.get_messages()
        size = compactor.measure(messages, catalog.offered if catalog else ())
        if compactor.size is None:  # a reopened session's prompt gains its sources only at the next call
            size += max(0, gauge.prompt_size - prompt_size(messages))
        if models and facts and gauge.model != f"{models.current.backend}:{models.current.model}":
            window = (await facts.of(models.current)).context_window
    return ContextUse(gauge.tokens(size), window, compactor.planned.plan.summary)


async def compact(agent: Agent, session: Session, instructions: str = "") -> ContextUse | None:
    """Summarise the conversation in a run of its own, and return the new use.

    During a run, or while a turn waits for an answer, it returns None, and the compaction comes before
    that session's next call. `instructions` say what to keep, in this summary and later automatic ones.
    """
    if len(instructions) > MAX_INSTRUCTIONS:
        raise ConfigError(f"Say what to keep in at most {MAX_INSTRUCTIONS:,} characters.")
    compactor = await _compactor(agent, session)
    chosen = agent.runtime.config.table("", AgentSettings).projections
    if chosen is not None and not {Compacting.name, Window.name} & set(chosen):
        raise ConfigError("Nothing can compact: add 'compacting' to the `projections` setting.")
    if instructions != compactor.planned.plan.instructions:
        compactor.planned.record(instructions=instructions)
    if session.running or session.questions.open:
        compactor.planned.record(forced=True)
        return None
    if session.context.session.transcript:
        compactor.alone = True
        try:
            result = await agent.ask(None, session=session.context, output=str, validate=())
        finally:
            compactor.alone = False
        if result.status != "completed":
            raise SummaryError(f"The conversation was not summarised. {result.reason or result.status}")
    return await context_use(agent, session)


async def _compactor(agent: Agent, session: Session) -> Compactor:
    if not session.running:
        agent.prepare(session.context)
    if compactor := await session.provide(Compactor):
        return compactor
    raise ConfigError("The 'compaction' plugin is not selected.")
