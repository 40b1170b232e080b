"""What other plugins may build on."""

from .connection import ChatCompletionsConnection
from .encoder import ChatCompletionsEncoder

__all__ = ["ChatCompletionsConnection", "ChatCompletionsEncoder"]
