"""One agent asks another, and goes on with its answer."""

from minimal_agent import Agent

namer = Agent("openai:gpt-6-luna", name="namer", prompt="Suggest one name for the product.")
writer = Agent("openai:gpt-6-luna", [namer.as_tool(description="Names a product.")])
print(writer.ask_sync("Write a slogan for a folding kettle.").text)
