"""One cap over all that an eval spends."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from minimal_agent import Agent, Context
from minimal_agent.config import Config, Layer
from minimal_agent.testing import ScriptedModel

from .results import Attempt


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
    llm = ScriptedModel().llm()  # the run calls no model itself, and this one needs no key
    async with Agent(llm, name="eval", config=config) as agent, aclosing(Context()) as context:
        await agent.ask(None, session=context, work=run)


def name_the_cap(attempt: Attempt, usd: float | None, tokens: int | None) -> None:
    """Make a refusal name the eval's option, since the user never set the budget's key."""
    for key, option, value in (("run_usd", "max_cost", usd), ("run_tokens", "max_tokens", tokens)):
        if value is not None:
            names = f"budget.{key} = {value:.12g}", f"{option} = {value:.12g} of the eval"
            attempt.error = attempt.error and attempt.error.replace(*names)
            for verdict in attempt.verdicts:
                verdict.detail = verdict.detail.replace(*names)
