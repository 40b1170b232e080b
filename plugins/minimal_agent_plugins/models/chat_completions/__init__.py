"""Hosted and self-hosted backends, over the chat-completions API."""

from minimal_agent import hookimpl


@hookimpl
def register_providers() -> list[object]:
    from .connection import ChatCompletionsProvider

    return [ChatCompletionsProvider]
