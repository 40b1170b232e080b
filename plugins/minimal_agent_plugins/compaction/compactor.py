"""Deciding when to compact, and how far."""

from collections.abc import Sequence
from typing import Any

from attrs import define
from pydantic import BaseModel, Field

from minimal_agent import LLM, Message, Role, SessionView
from minimal_agent.bus import Event
from minimal_agent.llm import ContextOverflowError, LLMTool, Models
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.log import log

from .gauge import Gauge
from .plan import START, Planned, latest_input
from .sizes import size_of, text_size
from .summary import SummaryError, summaries
from .view import REFUSED_SIZE, View

ASSUMED_WINDOW = 16_000
"""For a compaction that is asked for while the window is unknown."""
_MANY_MESSAGES = 500
"""More new ones than this would hold up the event loop."""


class CompactionConfig(BaseModel, defer_build=True):
    trigger_ratio: float = Field(0.8, ge=0.1, le=1)


class TooBigError(ContextOverflowError):
    """No compaction can make the request fit, so it was not sent."""


@define
class Compacted(Event):
    """The requests were made smaller."""

    type = "context.compacted"
    tokens_before: int
    tokens_after: int

    def __str__(self) -> str:
        return f"Compacted from {self.tokens_before:,} to {self.tokens_after:,} tokens."


class Compactor:
    """It reads only the journal and the messages, so a restart or a replay makes the same requests."""

    def __init__(
        self, config: CompactionConfig, session: SessionView, models: Models, gauge: Gauge, planned: Planned
    ) -> None:
        self._config, self._session, self._models = config, session, models
        self.gauge, self.planned = gauge, planned
        self.llm: LLM | None = None
        """The run's model. A switch during a run counts from the next."""
        self.alone = False
        """Whether the next run only compacts."""
        self.failure: SummaryError | None = None
        self.fixed = 0
        """The size of the system prompt and the tool schemas."""
        self.size: int | None = None
        """Of the last request. None if neither of our projections made it."""
        self.sent: list[Message] = []
        """The last request's messages."""
        self.overflows = 0
        """How often the provider has found it too big."""
        self.averages: dict[str, float] = {}
        """Bytes per token as measured so far, by model."""
        self._view = View(session.transcript)
        self._fixed_for: tuple[object, ...] = ()

    @property
    def _total(self) -> int:
        return self.fixed + self._view.size

    def measure(self, messages: list[Message], tools: Sequence[LLMTool]) -> int:
        """The size that a request would have now, with nothing more compacted."""
        view, held = View(self._session.transcript), self._take_system(messages, tools)
        view.update(messages, self.planned.plan, self.gauge.window or 0, held)
        return self.fixed + view.size

    async def project(
        self, messages: list[Message], tools: Sequence[LLMTool], *, summarise: bool
    ) -> list[Message]:
        held, view, gauge = self._take_system(messages, tools), self._view, self.gauge
        if len(messages) - len(view.given) > _MANY_MESSAGES:
            await off_loop(view.update, messages, self.planned.plan, gauge.window or 0, held)
        else:
            view.update(messages, self.planned.plan, gauge.window or 0, held)
        before = self._total
        window = gauge.window or max(ASSUMED_WINDOW, gauge.tokens(before) + 1)
        limit = gauge.size(window - gauge.reserve)
        trigger = min(limit, gauge.size(window * self._config.trigger_ratio))
        if self.planned.plan.forced or (gauge.window and before > trigger):
            self._refuse_big_input(window)
            await self._compact(window, trigger, limit, summarise)
            if (after := self._total) != before:
                self._session.events.emit(Compacted(gauge.tokens(before), gauge.tokens(after)))
            if after > gauge.size(window):
                self._refuse(window, after)
        self.size = self._total
        if not view.head and view.tail == view.given:  # far quicker than a copy
            return messages
        return [*messages[:held], *view.head, *view.tail]

    def _take_system(self, messages: Sequence[Message], tools: Sequence[LLMTool]) -> int:
        held = int(bool(messages) and messages[0].role is Role.SYSTEM)
        if (key := (tools, *messages[:held])) != self._fixed_for:
            schemas = sum(text_size(tool.model_dump_json()) for tool in tools)
            self._fixed_for, self.fixed = key, schemas + sum(map(size_of, messages[:held]))
        return held

    def _change(self, **changes: Any) -> None:
        plan = self.planned.plan
        if changes := {name: value for name, value in changes.items() if getattr(plan, name) != value}:
            self.planned.record(**changes)
            self._view.update(self._view.given, self.planned.plan, self.gauge.window or 0)

    def _input_size(self, place: int) -> int:
        view = self._view
        shown = (view.tail[i - view.start] for i in view.input_at(place) if i >= view.start)
        return sum(map(size_of, shown))

    def _refuse_big_input(self, window: int) -> None:
        """Before a summary is paid for in vain."""
        needed = self.fixed + self._input_size(latest_input(self._session.transcript)[0])
        if needed > self.gauge.size(window):
            self._refuse(window, needed)

    def _refuse(self, window: int, needed: int) -> None:
        place, count = latest_input(self._session.transcript)
        tokens, own = self.gauge.tokens, self._input_size(place)
        fix = "use a model with a larger window, or correct llm.context_window."
        if self.fixed > self.gauge.size(window) or own <= REFUSED_SIZE * 2 * count:
            raise TooBigError(
                f"The request needs about {tokens(needed):,} tokens even when compacted, of which the prompt "
                f"and tools take {tokens(self.fixed):,}, and the context window holds {window:,}. "
                f"Shorten the prompt, offer fewer tools, {fix}"
            )
        self._change(refused=(*self.planned.plan.refused, (place, count, window)))
        raise TooBigError(
            f"The message is too big: about {tokens(own):,} tokens, where the context window of {window:,} "
            f"has room for {max(0, window - tokens(needed - own)):,}. The session can go on. "
            f"Send less, put the text in a file for the agent to read, {fix}"
        )

    async def _compact(self, window: int, trigger: int, limit: int, summarise: bool) -> None:
        """`window` is in tokens. Compacting starts at the size `trigger`, and must get below `limit`."""
        view, plan = self._view, self.planned.plan
        self.failure = None
        self._change(forced=False)
        whole = {*plan.tasks[-1:], latest_input(self._session.transcript)[0]}
        clip_to = {place: None if place in whole else trigger // 16 for place in (START, *plan.tasks, *whole)}
        pins = tuple(sorted(clip_to.items()))
        tasks = sum(map(self._input_size, whole)) + sum(map(size_of, view.head[:-1]))
        room = max(0, trigger - self.fixed - tasks)
        places = sorted({place for place in view.places[view.start :] if place > plan.cut})
        if not places:
            return
        # Results that the model has not answered yet are the last thing to go.
        unseen = self._session.transcript[-1].role is Role.TOOL
        if old := places[:-1] if unseen else places:
            cut = self._first_cut(old, leaving=0 if plan.forced else room // 4)
            if plan.forced or self._elide(cut, trigger, limit, room):
                await self._cut(cut, window, summarise, pins=pins, skills=room // 3)
        if self._total > limit and unseen and not self.failure:
            results = sum(view.given[i].role is Role.TOOL for i in view.at(places[-1]))
            self._change(clipped=(places[-1], max(REFUSED_SIZE, room // 3 // max(results, 1))))
            if self._total > limit and view.size_from(view.start) > limit // 4:
                await self._cut(places[-1], window, summarise, pins=pins)
        if self.failure:
            if self._total > limit and not plan.forced:
                raise self.failure
            log.warning("%s The history is intact.", self.failure)

    def _first_cut(self, places: list[int], leaving: int) -> int:
        """The earliest place with no more than `leaving` after it, or else the last."""
        view = self._view
        return next((place for place in places if view.size_from(view.end_of(place)) <= leaving), places[-1])

    def _elide(self, cut: int, trigger: int, limit: int, room: int) -> bool:
        """Shorten the tool results up to `cut`. Returns whether those messages must go altogether."""
        view, plan = self._view, self.planned.plan
        gain = view.size_from(view.start) - view.size_from(view.end_of(cut))
        # A small gain is not worth a call, or the cached prefix.
        if self._total <= limit and (gain <= trigger // 8 or plan.failed):
            return False
        self._change(elided=max(cut, plan.elided))
        return self._total > (limit if plan.failed else trigger - room * 2 // 5)

    async def _cut(self, cut: int, window: int, summarise: bool, **kept: Any) -> None:
        view = self._view
        if not summarise:
            return self._change(cut=cut, **kept)
        # A user's message goes with the reply that answers it, which is where a cut can fall.
        placed, place = [], cut
        for index in reversed(range(view.start, view.end_of(cut))):
            answered = view.given[index].role in (Role.ASSISTANT, Role.TOOL)
            place = view.places[index] if answered else place
            placed.append((place, view.given[index] if answered else view.tail[index - view.start]))
        llm, summary = self.llm or self._models.current, self.planned.plan.summary
        wishes = self.planned.plan.instructions
        try:
            async for place, text in summaries(llm, self.gauge, summary, placed[::-1], window, wishes):
                self._change(cut=place, summary=text, failed=False, **kept)
        except SummaryError as error:
            self.failure = error
            self._change(failed=True)
