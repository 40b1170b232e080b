"""Which endpoints get the Responses API."""

import re

from minimal_agent.llm import Backend, Connection, Endpoint, Provider
from minimal_agent_plugins.models.chat_completions.api import BACKENDS

# Regions have hosts of their own, such as eu.api.openai.com.
_OPENAI = re.compile(r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|\Z)", re.IGNORECASE)


class ResponsesProvider(Provider):
    backends = BACKENDS

    def rank(self, endpoint: Endpoint) -> int:
        if endpoint.api:
            return 2 if endpoint.api == "responses" else 0
        url = (endpoint.base_url or "").strip()
        return 2 if endpoint.backend == Backend.OPENAI and (not url or _OPENAI.match(url)) else 0

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import ResponsesConnection

        return ResponsesConnection(endpoint)
