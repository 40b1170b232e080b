"""Endpoints whose credential is no fixed key: a cloud's own, or that of the user's SDK client."""

import re
import sys
from urllib.parse import urlsplit

from minimal_agent import ConfigError
from minimal_agent.config import untrusted_source, variables
from minimal_agent.llm import Endpoint

from .tables import OF_A_CLOUD, ModelSettings
from .vendors import CLOUDS, dialect_of

# They become parts of an address.
_SHAPES = {"region": r"[a-z0-9-]+", "project": r"[A-Za-z0-9][A-Za-z0-9_.:-]*"}


def place(backend: str, model: ModelSettings, key: str) -> str | None:
    """The region or the project: from the settings, or else from the cloud's own variables."""
    value, name = (getattr(model, key) or "").strip(), f"llm.{key}"
    if not value and backend in CLOUDS:
        known, names = variables(), dialect_of(backend).place_variables.get(key, ())
        name = next((each for each in names if known.get(each)), "")
        if value := known.get(name, ""):
            refuse_env_file(name)
    if value and not re.fullmatch(_SHAPES[key], value):
        example = "us-east-1 or europe-west4" if key == "region" else "my-project-123"
        raise ConfigError(f"{name} is not the id of a {key}. Use one such as {example}.")
    return value or None


def refuse_env_file(name: str) -> None:
    if file := untrusted_source(name):
        raise ConfigError(
            f"{file.path} sets {name}, which decides where your credentials go. "
            "Read the file, then run: minimal-agent trust"
        )


def client_backend(client: object) -> str:
    """Whose models an SDK client reaches."""
    openai = sys.modules.get("openai")  # whoever has a client has imported it
    if not (openai and isinstance(client, openai.AsyncOpenAI)):
        kind = type(client)
        raise ConfigError(
            f"LLM(client=...) takes an openai.AsyncOpenAI or AsyncAzureOpenAI, not {kind.__module__}."
            f"{kind.__name__}."
        )
    host = urlsplit(str(client.base_url)).hostname or ""
    if isinstance(client, openai.AsyncAzureOpenAI) or host.endswith(".azure.com"):
        return "azure"
    # The SDK has no public way to ask for a client's provider.
    provider = getattr(getattr(client, "_provider_runtime", None), "name", None)
    return provider if provider in CLOUDS else "openai"


def client_endpoint(given: Endpoint, backend: str, model: ModelSettings) -> Endpoint:
    """The client has the address and the credential, so none is taken from the environment."""
    others = {"api_key": given.api_key or given.key_function, "base_url": given.base_url}
    others |= {key: getattr(model, key) for key in OF_A_CLOUD}
    if name := next((name for name in others if others[name]), None):
        raise ConfigError(f"{name} has no effect beside client=. Give it to the client.")
    if model.api == "messages" or backend == "local":
        raise ConfigError("client= sends chat completions or Responses, to a server.")
    url, api = str(given.client.base_url), model.api
    if not api and backend == "vertex":
        api = "responses" if "/publishers/openai/" in url else "chat"
    elif not api and (backend == "anthropic" or "claude" in given.model.lower()):
        api = "chat"
    return Endpoint(
        backend=str(backend),
        model=given.model,
        client=given.client,
        base_url=url,
        timeout=given.timeout,
        headers=dict(given.headers),
        api=api,
        base_model=model.base_model,
        max_output_tokens=model.max_output_tokens,
        reasoning_continuity=bool(model.reasoning_continuity),
    )
