"""A third party's backend that speaks chat completions."""

from typing import ClassVar

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent.llm import Connection, Endpoint, Provider

from .connection import ChatCompletionsConnection


class CompatibleProvider(Provider):
    """Serves a backend that speaks chat completions. Set `backends` and `base_url`."""

    base_url: ClassVar[str | None] = None
    """Used unless the user gives another."""
    needs_key: ClassVar[bool] = True
    """Whether a missing key is an error. The key of the backend `acme` is `ACME_API_KEY`."""

    def connect(self, endpoint: Endpoint) -> Connection:
        has_header = any(name.lower() == "authorization" for name in endpoint.headers)
        if self.needs_key and not (
            endpoint.api_key or endpoint.key_function or endpoint.client or has_header
        ):
            variable = f"{endpoint.backend.upper().replace('-', '_')}_API_KEY"
            raise ConfigError(
                f"The {endpoint.backend} backend has no API key. "
                f"Set {variable} in the environment or in .env, or pass api_key=."
            )
        return ChatCompletionsConnection(evolve(endpoint, base_url=endpoint.base_url or self.base_url))
