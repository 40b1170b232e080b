"""Which endpoints get the Responses API."""

from minimal_agent.llm import Connection, Endpoint, Provider
from minimal_agent_plugins.models.chat_completions.api import BACKENDS
from minimal_agent_plugins.models.vendors import api_of


class ResponsesProvider(Provider):
    backends = BACKENDS

    def rank(self, endpoint: Endpoint) -> int:
        return 2 if api_of(endpoint) == "responses" else 0

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import ResponsesConnection

        return ResponsesConnection(endpoint)
