"""The backend itself. Every agent loads it, so the connection is imported when one is made."""

from minimal_agent.llm import Backend, Connection, Endpoint, Provider

from .config import LocalConfig


class LocalProvider(Provider):
    backends = (Backend.LOCAL,)

    def __init__(self, config: LocalConfig) -> None:
        self._config = config

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import LocalConnection

        return LocalConnection(endpoint, self._config)
