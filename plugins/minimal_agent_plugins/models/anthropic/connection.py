"""One model behind a Messages endpoint."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.llm import Encoder, Endpoint, ModelRequest, SchemaSupport
from minimal_agent_plugins.models.chat_completions.api import EventConnection, EventReader
from minimal_agent_plugins.models.vendors import dialect_at

from .encoder import MessagesEncoder
from .gathered import GatheringReader, StreamsLongReplies
from .options import BINDING_BETA
from .output import can_enforce
from .reader import MessagesReader


class MessagesConnection(EventConnection):
    path = "/messages"
    through_sdk = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._endpoint = endpoint
        self._owner = {"provider": "messages", "host": self.host}
        given = self.target.headers
        # The next version drops temperature and top_p, and not every server has it.
        wanted = {"anthropic-version": "2023-06-01"}
        # Anthropic takes a bearer token, while some other servers read only this header.
        if self.host != "api.anthropic.com" and "authorization" not in given:
            self.key_header = "x-api-key"
            if self.target.key:
                wanted["x-api-key"] = self.target.key
        self.headers = {name: value for name, value in wanted.items() if name not in given}
        if dialect_at(endpoint).binds_thinking:
            self.headers["anthropic-beta"] = ",".join(
                filter(None, [given.get("anthropic-beta"), BINDING_BETA])
            )

    def base_url(self, given: str) -> str:
        """Anthropic's SDK adds the version itself, so vendors give the address without it."""
        return given.removesuffix("/v1") + "/v1"

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        return "with_tools" if dialect_at(self._endpoint).output_format and can_enforce(schema) else "never"

    def encoder(self) -> Encoder:  # type: ignore[override]
        return StreamsLongReplies(MessagesEncoder(self._endpoint, self._owner), self._endpoint)

    def reader(self, request: ModelRequest) -> EventReader:
        reader = MessagesReader(request.tools, self._owner)
        return reader if request.stream else GatheringReader(reader, request.want_raw)
