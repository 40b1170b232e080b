"""Gates and the ledger for model calls that no agent makes."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from minimal_agent.llm import LLM, LimitReached, in_a_run

if TYPE_CHECKING:
    from minimal_agent.config import Config
    from minimal_agent.plugins import Selection

T = TypeVar("T")


async def gated(work: Callable[[], Awaitable[T]], llm: LLM, config: "Config", plugins: "Selection") -> T:
    """Do `work`, which calls `llm`, in the current run, or else as a run of its own with no session.

    That run has the plugins' gates and protective projections, and none of their tools or steps.
    """
    from minimal_agent import Agent, Context

    if in_a_run():
        return await work()
    results: list[T] = []

    async def keep() -> str:
        results.append(await work())
        return ""

    name = (config.agent or "default").lower()
    protective = evolve(plugins, protective=frozenset(plugins.names))
    async with (
        Agent(llm, name=name, plugins=protective, config=config) as agent,
        aclosing(Context()) as context,
    ):
        outcome = await agent.ask(None, session=context, work=keep)
    if not results:
        raise LimitReached(outcome.reason or outcome.status)
    return results[0]
