"""Which endpoints get the Messages API."""

from minimal_agent.llm import Connection, Endpoint, Provider
from minimal_agent_plugins.models.chat_completions.api import BACKENDS
from minimal_agent_plugins.models.vendors import api_of


class MessagesProvider(Provider):
    backends = BACKENDS

    def rank(self, endpoint: Endpoint) -> int:
        return 2 if api_of(endpoint) == "messages" else 0

    def connect(self, endpoint: Endpoint) -> Connection:
        if endpoint.backend == "bedrock":
            from .bedrock import BedrockConnection

            return BedrockConnection(endpoint)
        if endpoint.backend == "vertex":
            from .vertex import VertexConnection

            return VertexConnection(endpoint)
        from .connection import MessagesConnection

        return MessagesConnection(endpoint)
