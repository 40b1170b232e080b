"""OpenAI's Responses API: for OpenAI's own host, and for any model with `api = "responses"`."""

from minimal_agent import hookimpl


@hookimpl
def register_providers() -> list[object]:
    from .provider import ResponsesProvider

    return [ResponsesProvider]
