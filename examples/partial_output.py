"""Show a typed answer as it grows."""

import asyncio

from pydantic import BaseModel

from minimal_agent import Agent, PartialOutput


class Recipe(BaseModel):
    title: str
    steps: list[str] = []


async def main() -> None:
    agent = Agent("openai:gpt-6-luna")
    async for event in agent.stream("How do I make tea?", output=Recipe):
        if isinstance(event, PartialOutput):
            print(event.output)


asyncio.run(main())
