"""The session's model in an editor: which ones it can choose, and what the session has used."""

from contextlib import suppress

from acp import schema

from minimal_agent import LLM, ConfigError
from minimal_agent.bus import CallCharged, CallFailed, CallResponded, Event
from minimal_agent.llm import Facts, Models
from minimal_agent_plugins.models.api import Ceiling, LLMSettings
from minimal_agent_plugins.server.live.api import SessionDriver


def _current(models: Models) -> LLM:
    """A session whose model the settings no longer allow must still open, so that it can choose another."""
    try:
        return models.current
    except ConfigError:
        return models.own


class ModelChoice:
    """The agent's own model, the classes that the ceiling allows, and one that was chosen by name."""

    def __init__(self, live: SessionDriver, models: Models, ceiling: Ceiling | None) -> None:
        self._live, self._models, self._ceiling = live, models, ceiling

    @property
    def state(self) -> tuple[LLM, str | None]:
        """What the option depends on."""
        return _current(self._models), self._ceiling.own if self._ceiling else None

    @property
    def _own(self) -> LLM:
        return self._models.handed or self._models.own

    def option(self) -> schema.SessionConfigOptionSelect:
        offered = {self._own.endpoint.model: self._own}
        for name in self._live.agent.runtime.config.table("llm", LLMSettings).models:
            with suppress(ConfigError):
                offered.setdefault(name, self._allowed(name))
        current = _current(self._models)
        value = next((name for name, llm in offered.items() if llm is current), current.endpoint.model)
        offered.setdefault(value, current)
        options = [
            schema.SessionConfigSelectOption(
                value=name, name=name, description=f"{llm.model} on {llm.backend}"
            )
            for name, llm in offered.items()
        ]
        return schema.SessionConfigOptionSelect(
            id="model", name="Model", category="model", current_value=value, options=options
        )

    async def choose(self, name: str) -> None:
        """Any name that `/model` takes. It holds from the next run on."""
        if not name.strip():
            raise ConfigError("The model's name is empty.")
        to = None if name in ("default", self._own.endpoint.model) else name
        async with self._live.session.held():
            if to:
                self._allowed(to)
            await self._models.switch(to)

    def _allowed(self, name: str) -> LLM:
        llm = self._models.named(name)
        if self._ceiling and (problem := self._ceiling.refuses(llm)):
            raise ConfigError(problem)
        return llm


class UsageMeter:
    def __init__(self, live: SessionDriver, models: Models) -> None:
        self._live, self._models = live, models
        self._in_context = 0

    async def update(self, event: Event) -> schema.UsageUpdate | None:
        """After each call that was billed, a sub-agent's too."""
        if not isinstance(event, CallResponded | CallFailed | CallCharged) or not event.usage:
            return None
        # Only a reply in the session's own transcript says how full its window is.
        if isinstance(event, CallResponded) and not event.scope_id and isinstance(event.reply, int):
            self._in_context = event.usage.prompt_tokens + event.usage.completion_tokens
        total, runtime = self._live.session.usage or event.usage, self._live.agent.runtime
        window = None
        if Facts in runtime.container.services:
            facts = await runtime.service(Facts).of(_current(self._models))  # type: ignore[type-abstract]
            window = facts.context_window
        return schema.UsageUpdate(
            used=self._in_context,
            size=window or 0,
            cost=None if total.cost_usd is None else schema.Cost(amount=total.cost_usd, currency="USD"),
            cumulative_usage=schema.CumulativeUsage(
                total_tokens=total.prompt_tokens + total.completion_tokens,
                input_tokens=total.prompt_tokens,
                output_tokens=total.completion_tokens,
                thought_tokens=total.reasoning_tokens,
                cached_read_tokens=total.cached_tokens,
                cached_write_tokens=total.cache_write_tokens,
            ),
        )
