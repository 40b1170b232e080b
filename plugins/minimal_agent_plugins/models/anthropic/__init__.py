"""Anthropic's Messages API: for the `anthropic` backend, and for any model with `api = "messages"`."""

from minimal_agent import hookimpl


@hookimpl
def register_providers() -> list[object]:
    from .provider import MessagesProvider

    return [MessagesProvider]
