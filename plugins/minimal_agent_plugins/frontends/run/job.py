"""Running the task to its end, or until the process is told to stop."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

from attrs import asdict, define, evolve, field

from minimal_agent import Agent, ConfigError, LiveSession
from minimal_agent.cli import echo_json
from minimal_agent.llm import Models, TextPart
from minimal_agent.tools import Catalog
from minimal_agent_plugins._shared.cli.questions import terminal_answerer
from minimal_agent_plugins._shared.terms import apply_flags
from minimal_agent_plugins.context.media.api import attach_file
from minimal_agent_plugins.server.live.api import Host, on_shutdown

from .display import Display
from .events import EventLines
from .report import Report

_EXIT = {
    "completed": 0,
    "max_turns": 3,
    "limit": 3,
    "truncated": 3,
    "cancelled": 130,
    "interrupted": 130,
    "waiting": 3,
}


@define
class Job:
    agent: Agent
    task: str
    """With none, the session's unfinished turn goes on."""
    as_json: bool
    images: Sequence[Path] = ()
    session_id: str | None = None
    about: Mapping[str, Any] | None = None
    plugins_given: bool = False
    as_events: bool = False
    output: Any = None
    """The type that `schema.answer_type` made, or None for text."""
    _live: LiveSession | None = field(default=None, init=False)
    _suspended: bool = field(default=False, init=False)

    async def run(self) -> int:
        """Returns the exit status."""
        report, display, running = Report(self.session_id), None, asyncio.current_task()
        is_plain = not (self.as_json or self.as_events)
        on_shutdown(lambda: self._suspend(running))
        try:
            async with Host({self.agent.name: self.agent}, interactive=False, background=False) as host:
                live = await (host.open(self.session_id, resume=False) if self.session_id else host.create())
                async with host.using(live.session_id):
                    self._live, report.session_id = live, live.session_id
                    show_answer = is_plain and not self.output
                    display = Display(report, live.session.view.transcript, show_answer=show_answer)
                    await self._see_through(live, display, report)
        except asyncio.CancelledError:
            report.status = "interrupted" if self._suspended else "cancelled"
        except Exception as error:
            report.failed(error)
            raise
        finally:
            if not is_plain:
                report.print_json(as_event=self.as_events)
            if display:
                display.finish()
                if is_plain and self.output and report.status == "completed":
                    echo_json(report.output)
                with suppress(OSError):  # the terminal may have gone
                    display.summarize()
        return _EXIT.get(report.status, 1)

    def _suspend(self, running: asyncio.Task[int] | None) -> None:
        """Leave the turn as a crash would, so that it can go on. Only Ctrl-C cancels it."""
        if running and not self._suspended:
            self._suspended = True
            if self._live:
                self._live.session.suspend()
            running.cancel()

    async def _see_through(self, live: LiveSession, display: Display, report: Report) -> None:
        session = live.session
        with ExitStack() as stack:
            stack.callback(session.events.listen(display.show))
            if catalog := await session.provide(Catalog):
                stack.callback(lambda: report.tools_left_out.extend(map(asdict, catalog.left_out)))
            if self.as_events:
                lines = EventLines(list(session.view.transcript))
                lines.start(live.session_id)
                stack.callback(session.events.listen(lines.show))
            if self.output:
                live.options = evolve(live.options, output=self.output)
            if answerer := terminal_answerer(stack):
                stack.enter_context(session.questions.attach(answerer))
            try:
                await _apply_model_flag(live)
                await apply_flags(live, plugins=self.plugins_given)
                if self.task:
                    parts = [await attach_file(path, session.questions) for path in self.images]
                    content = [TextPart(text=self.task), *parts] if parts else self.task
                    await live.post(content, about=self.about)
                else:
                    live.resume()
                result = await live.idle() or await live.agent.ask(
                    None, session=session, stream=True, output=self.output
                )
            except ConfigError as error:
                if "output=JsonAnswer" not in str(error):
                    raise
                raise ConfigError(
                    "That turn began with --schema. To go on with it, give that again."
                ) from None
            except asyncio.CancelledError:
                async with nullcontext() if self._suspended else live.paused():
                    await live.aclose()
                raise
        report.status, report.reason = result.status, result.reason
        report.model, report.backend = result.model, result.backend
        if result.status == "completed":
            display.answered(result.text)
            if self.output:
                report.output = result.output.root


async def _apply_model_flag(live: LiveSession) -> None:
    """`--model` goes over an earlier `/model`."""
    if "model" in live.agent.runtime.config.flags.get("llm", {}):
        models = await live.session.provide(Models)
        if models and models.is_switched:
            await models.switch(None)
