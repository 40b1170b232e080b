"""Which endpoints get the Messages API."""

from minimal_agent.llm import Backend, Connection, Endpoint, Provider
from minimal_agent_plugins.models.chat_completions.api import BACKENDS


class MessagesProvider(Provider):
    backends = BACKENDS

    def rank(self, endpoint: Endpoint) -> int:
        wanted = endpoint.api == "messages" if endpoint.api else endpoint.backend == Backend.ANTHROPIC
        return 2 if wanted else 0

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import MessagesConnection

        return MessagesConnection(endpoint)
