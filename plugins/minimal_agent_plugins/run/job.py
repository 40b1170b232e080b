"""Running the task, and saying how it ended."""

import asyncio
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from minimal_agent import Agent, LiveSession
from minimal_agent.cli import echo, echo_json
from minimal_agent.live import Host
from minimal_agent.llm import TextPart, Usage
from minimal_agent_plugins.media.api import attach_file

from .display import Display
from .prompts import terminal_answerer

_EXIT = {"completed": 0, "max_turns": 3, "limit": 3, "truncated": 3, "cancelled": 130}


async def run_task(
    agent: Agent,
    task: str | None,
    images: Sequence[Path],
    session_id: str | None,
    as_json: bool,
    about: Mapping[str, Any] | None = None,
) -> int:
    """Returns the exit status."""
    if current := asyncio.current_task():
        for stop in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(stop, current.cancel)
    try:
        async with Host({agent.name: agent}, interactive=False, background=False) as host:
            live = await (host.open(session_id, resume=False) if session_id else host.create())
            async with host.using(live.session_id):
                return await _run(live, task, images, as_json, about)
    except asyncio.CancelledError:
        return _EXIT["cancelled"]


async def _run(
    live: LiveSession,
    task: str | None,
    images: Sequence[Path],
    as_json: bool,
    about: Mapping[str, Any] | None,
) -> int:
    agent, session = live.agent, live.session
    display, status, reason = Display(show_answer=not as_json), "error", None
    with ExitStack() as stack:
        stack.callback(session.context.events.listen(display.show))
        if answerer := terminal_answerer(stack):
            stack.enter_context(session.questions.attach(answerer))
        try:
            if task:
                parts = [await attach_file(path, session.questions) for path in images]
                await live.post([TextPart(text=task), *parts] if parts else task, about=about)
            else:
                live.resume()
            result = await live.idle() or await agent.ask(None, session=session, stream=True)
            status, reason = result.status, result.reason
        except asyncio.CancelledError:
            status = "cancelled"
            async with live.paused():
                await live.aclose()
            raise
        finally:
            display.finish()
            usage = display.usage or Usage(cost_usd=0.0)
            if as_json:
                summary = {"session_id": session.session_id, "status": status, "text": display.answer}
                echo_json(
                    summary | {"usage": usage.model_dump(exclude={"cost_usd"}), "cost_usd": usage.cost_usd}
                )
            if reason and status != "error":
                echo(reason, err=True, fg="yellow")
            echo(f"{status}, {usage.describe()}, session {session.session_id}", err=True, dim=True)
    return _EXIT.get(status, 1)
