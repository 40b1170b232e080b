"""One cap over all that an eval spends."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from minimal_agent import LLM, Agent, Context
from minimal_agent.config import Config, Layer

_NEVER_CALLED = "none"


async def under_cap(work: Callable[[], Awaitable[None]], usd: float | None, tokens: int | None) -> None:
    """Do `work` as one run with these caps. Each agent that it asks passes that run's gate, then its own."""
    if usd is None and tokens is None:
        await work()
        return

    async def run() -> str:
        await work()
        return ""

    caps = {"run_usd": usd, "run_tokens": tokens, "on_limit": "stop"}
    config = Config([Layer("the eval's cap", {"budget": caps})])
    async with Agent(LLM(_NEVER_CALLED), name="eval", config=config) as agent, aclosing(Context()) as context:
        await agent.ask(None, session=context, work=run)
