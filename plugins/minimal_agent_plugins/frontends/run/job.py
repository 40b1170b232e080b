"""Running the task to its end, or until the process is told to stop."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from minimal_agent import Agent, LiveSession
from minimal_agent.agent import AskResult
from minimal_agent.llm import Models, TextPart
from minimal_agent_plugins._shared.terms import apply_flags
from minimal_agent_plugins.context.media.api import attach_file
from minimal_agent_plugins.server.live.api import Host, on_shutdown

from .display import Display
from .prompts import terminal_answerer
from .refusals import Refusals
from .report import Report

_EXIT = {"completed": 0, "max_turns": 3, "limit": 3, "truncated": 3, "cancelled": 130, "interrupted": 130}


async def run_task(
    agent: Agent,
    task: str | None,
    images: Sequence[Path],
    session_id: str | None,
    as_json: bool,
    about: Mapping[str, Any] | None = None,
    plugins_given: bool = False,
) -> int:
    """Returns the exit status."""
    job = _Job(Display(show_answer=not as_json), plugins_given)
    report = job.report
    report.session_id = session_id
    on_shutdown(job.suspend)
    try:
        async with Host({agent.name: agent}, interactive=False, background=False) as host:
            live = await (host.open(session_id, resume=False) if session_id else host.create())
            async with host.using(live.session_id):
                result = await job.run(live, task, images, about)
                report.status, report.reason = result.status, result.reason
    except asyncio.CancelledError:
        report.status = "interrupted" if job.suspended else "cancelled"
    except Exception as error:
        report.failed(error)
        raise
    finally:
        report.text, report.usage = job.display.answer, job.display.usage
        if as_json:
            report.print_json()
        if job.live:
            job.display.finish()
            with suppress(OSError):  # the terminal may have gone
                report.print_summary()
    return _EXIT.get(report.status, 1)


class _Job:
    def __init__(self, display: Display, plugins_given: bool) -> None:
        self._plugins_given = plugins_given
        self.display = display
        self.report = Report()
        self.live: LiveSession | None = None
        self.suspended = False
        self._task = asyncio.current_task()

    def suspend(self) -> None:
        """Leave the turn as a crash would, so that it can go on. Only Ctrl-C cancels it."""
        if self.suspended or not self._task:
            return
        self.suspended = True
        if self.live:
            self.live.session.suspend()
        self._task.cancel()

    async def run(
        self, live: LiveSession, task: str | None, images: Sequence[Path], about: Mapping[str, Any] | None
    ) -> AskResult:
        session = live.session
        refusals = Refusals(session.context.session.transcript)
        self.live, self.report.session_id, self.report.denied = live, live.session_id, refusals.denied
        with ExitStack() as stack:
            stack.callback(session.context.events.listen(self.display.show))
            stack.callback(session.context.events.listen(refusals.take))
            if answerer := terminal_answerer(stack):
                stack.enter_context(session.questions.attach(answerer))
            try:
                await _apply_model_flag(live)
                await apply_flags(live, plugins=self._plugins_given)
                if task:
                    parts = [await attach_file(path, session.questions) for path in images]
                    await live.post([TextPart(text=task), *parts] if parts else task, about=about)
                else:
                    live.resume()
                result = await live.idle() or await live.agent.ask(None, session=session, stream=True)
            except asyncio.CancelledError:
                if self.suspended:
                    await live.aclose()
                else:
                    async with live.paused():
                        await live.aclose()
                raise
        if result.status == "completed":
            self.display.answered(result.text)
        return result


async def _apply_model_flag(live: LiveSession) -> None:
    """`--model` goes over an earlier `/model`."""
    if "model" in live.agent.runtime.config.flags.get("llm", {}):
        models = await live.session.provide(Models)
        if models and models.is_switched:
            await models.switch(None)
