"""Ways to talk to an agent: the terminal, the browser, editors and other agents."""
