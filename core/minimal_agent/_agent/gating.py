"""Gates and the ledger for model calls that no agent makes."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from .._engine.running import running
from .._model.gates import LimitReached

if TYPE_CHECKING:
    from .._config.layers import Config
    from .._model.llm import LLM
    from .._plugins.selection import Selection

T = TypeVar("T")


async def gated(work: Callable[[], Awaitable[T]], llm: "LLM", config: "Config", plugins: "Selection") -> T:
    """Do `work`, which calls `llm`, in the current run, or else as a run of its own with no session.

    That run has the plugins' gates and protective projections, and none of their tools or steps.
    """
    from .._engine.context.context import Context
    from .._engine.loop.options import RunOptions
    from .._engine.loop.run import Run
    from .agent import Agent

    if running.get():
        return await work()
    results: list[T] = []

    async def keep() -> str:
        results.append(await work())
        return ""

    protective = evolve(plugins, protective=frozenset(plugins.names))
    async with Agent(
        llm, name=(config.agent or "default").lower(), plugins=protective, config=config
    ) as agent:
        context = Context()
        try:
            outcome = await Run(agent, context, RunOptions(work=keep)).result()
        finally:
            await context.scope.aclose()
    if not results:
        raise LimitReached(outcome.reason or outcome.status)
    return results[0]
