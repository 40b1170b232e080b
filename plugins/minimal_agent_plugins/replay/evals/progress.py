"""Running an eval from the command line: its progress bar, and the signals that stop it."""

import asyncio
import sys
import threading
from collections import Counter
from typing import Any

import click

from minimal_agent.cli import echo
from minimal_agent_plugins.server.live.api import on_shutdown

from .cases import Suite
from .results import Attempt, Report
from .runner import evaluate, planned_attempts
from .summary import counted
from .variants import Variant


def evaluate_with_progress(suite: Suite, variants: list[Variant], options: dict[str, Any]) -> Report:
    """`evaluate`, with a bar if stderr is a terminal. Raises `KeyboardInterrupt` if a signal stops it."""
    total = planned_attempts(suite, len(variants), options.get("repeats"), options.get("cases"))
    counts: Counter[str] = Counter()
    bar = click.progressbar(
        length=total, file=sys.stderr, hidden=not sys.stderr.isatty(), show_pos=True, width=20
    )

    def advance(attempt: Attempt) -> None:
        counts[attempt.status] += 1
        bar.label = (
            f"{counts['passed']} passed, {counts['failed']} failed, {counted(counts['error'], 'error')}"
        )
        bar.update(1)

    async def run() -> Report:
        task = asyncio.ensure_future(evaluate(suite, *variants, on_result=advance, **options))
        if threading.current_thread() is threading.main_thread():
            on_shutdown(task.cancel)
        return await task

    try:
        with bar:
            return asyncio.run(run())
    except (KeyboardInterrupt, asyncio.CancelledError):
        done = f"{counts.total()} of {counted(total, 'attempt')}"
        echo(f"Interrupted after {done}. Run the same command to go on.", err=True)
        raise KeyboardInterrupt from None
