"""Tools, and the dispatcher that every tool call passes."""
