"""A session's folder as a regression test."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from minimal_agent import Agent
from minimal_agent.audit import Where

from .player import replay
from .report import Replay


def assert_replays(agent: Agent, session: Where) -> Replay:
    """Fail with a diff unless the agent makes the session's requests. For plain and async tests alike."""
    __tracebackhide__ = True
    # Not a coroutine, since one that nobody awaited would pass.
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(lambda: asyncio.run(replay(agent, session))).result()
    if not report.ok:
        raise AssertionError(str(report))
    return report
