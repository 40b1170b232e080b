"""Which endpoints get the Messages API."""

import re

from minimal_agent.llm import Backend, Connection, Endpoint, Provider
from minimal_agent_plugins.models.chat_completions.api import BACKENDS
from minimal_agent_plugins.models.signin import CLOUDS

# An ARN that ends in an id of the account's own does not say whose model is behind it.
_CLAUDE = re.compile(r"claude|^arn:.*:(application-inference-profile|provisioned-model)/")


class MessagesProvider(Provider):
    backends = BACKENDS

    def rank(self, endpoint: Endpoint) -> int:
        if endpoint.api:
            wanted = endpoint.api == "messages"
        elif endpoint.backend in CLOUDS:
            wanted = bool(_CLAUDE.search((endpoint.base_model or endpoint.model).lower()))
        else:
            wanted = endpoint.backend == Backend.ANTHROPIC
        return 2 if wanted else 0

    def connect(self, endpoint: Endpoint) -> Connection:
        if endpoint.backend == "bedrock":
            from .bedrock import BedrockConnection

            return BedrockConnection(endpoint)
        if endpoint.backend == "vertex":
            from .vertex import VertexConnection

            return VertexConnection(endpoint)
        from .connection import MessagesConnection

        return MessagesConnection(endpoint)
