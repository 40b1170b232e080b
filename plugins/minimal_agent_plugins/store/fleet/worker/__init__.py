"""`minimal-agent worker`."""
