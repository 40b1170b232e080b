"""One model behind a Responses endpoint."""

from minimal_agent.llm import ModelRequest
from minimal_agent_plugins.models.chat_completions.api import EventConnection
from minimal_agent_plugins.models.vendors import dialect_at

from .encoder import ResponsesEncoder
from .reader import ResponsesReader


class ResponsesConnection(EventConnection):
    path = "/responses"

    def encoder(self) -> ResponsesEncoder:  # type: ignore[override]
        return ResponsesEncoder(self.model, self._owner, dialect_at(self._given))

    def reader(self, request: ModelRequest) -> ResponsesReader:
        return ResponsesReader(self.target, request.tools, self._owner)

    @property
    def _owner(self) -> dict[str, str]:
        """Encrypted reasoning is of use only where it was made."""
        return {"provider": "responses", "host": self.host, "model": self.model}
