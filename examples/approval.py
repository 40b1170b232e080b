"""A large refund waits for a person. The answer could as well come from another process, days later."""

import asyncio

from minimal_agent import Agent, tool


@tool(needs_permission=lambda amount: amount > 100)
def refund(amount: int) -> str:
    """Pay an amount back to the customer."""
    return f"Refunded {amount}."


async def main() -> None:
    agent = Agent("openai:gpt-6-luna", [refund])
    result = await agent.ask("Refund my 250.", defer=True)
    while result.status == "waiting":
        typed = await asyncio.to_thread(input, f"{result.questions[0].arguments} yes or no? ")
        result = await agent.answer(result.session_id, result.questions[0].id, typed)
    print(result.text)


asyncio.run(main())
