"""What the agent can do: files, the shell, the web, questions and sub-agents."""
