"""The model must call the tool, and the tool's value ends the run."""

from minimal_agent import Agent, Finish


def file_ticket(title: str) -> Finish:
    """File a ticket for the problem."""
    return Finish(f"Filed: {title}")


agent = Agent("openai:gpt-6-luna", [file_ticket], options={"tool_choice": "required"})
print(agent.ask_sync("The lift is stuck.").output)
