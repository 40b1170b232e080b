"""What the agent can do: use files, the shell and the web, ask, delegate, show data and install skills."""
