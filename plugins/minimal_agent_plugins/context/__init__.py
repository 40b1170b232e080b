"""What the agent knows: the workspace, memories, attachments and preferences."""
