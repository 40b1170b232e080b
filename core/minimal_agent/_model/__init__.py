"""The `LLM` facade, and the gateway that every model call passes."""
