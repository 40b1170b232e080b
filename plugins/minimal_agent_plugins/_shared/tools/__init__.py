"""Building tools from functions. `minimal_agent.tools` exports it."""
