"""A typed answer, which goes back to the model until it passes a check."""

from pydantic import BaseModel

from minimal_agent import Agent, Retry


class Share(BaseModel):
    person: str
    cents: int


def adds_up(shares: list[Share]) -> None:
    if sum(share.cents for share in shares) != 1000:
        raise Retry("The shares must add up to 1000 cents.")


agent = Agent("openai:gpt-6-luna")
result = agent.ask_sync("Split $10 between Ada and Bo.", output=list[Share], validate=adds_up)
print(result.output)
