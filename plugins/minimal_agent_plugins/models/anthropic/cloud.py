"""What Bedrock and Vertex share: the address names the model, and the body names the API's version."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint, LLMTool, ModelRequest

from .connection import MessagesConnection
from .encoder import MessagesEncoder


class CloudConnection(MessagesConnection):
    url_variables: ClassVar[Sequence[str]]
    """They are read from the environment alone, so that a cloned `.env` cannot redirect credentials."""

    def __init__(self, endpoint: Endpoint, usual_url: str) -> None:
        if endpoint.model.strip(".") == "":
            raise ConfigError(f"The {endpoint.backend} backend needs a model's id, not {endpoint.model!r}.")
        self._given_url = endpoint.base_url or next(filter(None, map(os.getenv, self.url_variables)), None)
        # The body names no model, so it can be made for the one behind an ARN.
        behind = endpoint.base_model or endpoint.model
        super().__init__(evolve(endpoint, model=behind, base_url=self._given_url or usual_url))
        self.model = endpoint.model
        self.target = evolve(self.target, model=self.model)
        self.key_header = None
        self.headers.pop("x-api-key", None)
        self.headers.pop("anthropic-version", None)

    @property
    def raw(self) -> Any:
        """The openai SDK cannot reach these addresses."""
        return None


class CloudEncoder(MessagesEncoder):
    version: ClassVar[str]

    def encode(self, request: ModelRequest) -> list[bytes]:
        return super().encode(request.replace(extra=without(request.extra, "model")))

    def _opening(self, tools: Sequence[LLMTool], system: str, cached: bool) -> dict[str, Any]:
        return {"anthropic_version": self.version} | without(super()._opening(tools, system, cached), "model")


def without(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}
