"""The front desk passes the conversation to a specialist, who answers from then on."""

from minimal_agent import Agent

billing = Agent("openai:gpt-6-luna", name="billing", prompt="You answer questions about invoices.")
desk = Agent("openai:gpt-6-luna", handoffs=[billing], prompt="Pass each customer on.")
print(desk.ask_sync("Why was I charged twice?").text)
