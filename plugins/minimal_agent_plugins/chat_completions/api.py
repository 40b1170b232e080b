"""What other plugins may build on."""

from .connection import ChatCompletionsConnection
from .encoder import ChatCompletionsEncoder
from .schemas import rewrite_schema

__all__ = ["ChatCompletionsConnection", "ChatCompletionsEncoder", "rewrite_schema"]
