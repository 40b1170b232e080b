"""The status line."""

from contextlib import suppress

from prompt_toolkit.formatted_text import StyleAndTextTuples

from minimal_agent import MinimalAgentError
from minimal_agent.cli import one_line
from minimal_agent.live import LiveSession
from minimal_agent.llm import Models, Usage
from minimal_agent_plugins.compaction.api import context_use


class Status:
    def __init__(self) -> None:
        self._model = self._context = ""

    async def refresh(self, live: LiveSession) -> None:
        self._model = live.agent.llm.model
        with suppress(MinimalAgentError):  # what a turn would stumble on, that turn reports
            if models := await live.session.provide(Models):
                self._model = models.current.model
            use = await context_use(live.agent, live.session)
            share = (
                f"{use.tokens / use.window:.0%} of {use.window:,}" if use.window else f"{use.tokens:,} tokens"
            )
            self._context = f"context {share}"

    def line(self, live: LiveSession, attached: int) -> StyleAndTextTuples:
        usage, halted = live.session.usage, live.session.halted
        parts = [
            one_line(self._model, 40),
            (usage or Usage(cost_usd=0.0)).describe_cost(),
            self._context,
            f"{attached} attached" if attached else "",
        ]
        line: StyleAndTextTuples = [("class:quiet", "  " + " · ".join(filter(None, parts)))]
        return [*line, ("class:halt", f"\n  Halted: {one_line(str(halted), 300)}")] if halted else line
