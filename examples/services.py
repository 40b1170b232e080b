"""One agent for every reader: the prompt and the tool get the reader of this run."""

from dataclasses import dataclass

from minimal_agent import Agent, Inject


@dataclass
class Reader:
    name: str
    loans: list[str]


def prompt(reader: Inject[Reader]) -> str:
    return f"You work at a library's desk, and are helping {reader.name}."


def list_loans(reader: Inject[Reader]) -> list[str]:
    """The books that the reader has borrowed."""
    return reader.loans


agent = Agent("openai:gpt-6-luna", [list_loans], prompt=prompt)
result = agent.ask_sync("What do I have at home?", services={Reader: Reader("Ada", ["Emma"])})
print(result.text)
