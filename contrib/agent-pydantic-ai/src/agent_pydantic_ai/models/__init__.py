"""pydantic-ai's models, as minimal_agent's."""

from .provider import as_llm

__all__ = ["as_llm"]
