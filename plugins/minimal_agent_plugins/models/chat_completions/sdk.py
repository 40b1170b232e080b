"""The openai SDK's client for the same endpoint, for `llm.raw`, Bedrock and Vertex."""

from functools import partial
from typing import Any

import httpx2
import openai
from openai.providers import bedrock, vertex

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint, LLMError
from minimal_agent_plugins.models.vendors import dialect_of

from .backends import Target
from .credentials import Credentials, KeyFunction, fetched, require
from .pool import is_loopback, trusted
from .sending import CONNECT_TIMEOUT


class KeyFailure(openai.OpenAIError):
    """Carries our own error through a provider, which replaces any that is not the SDK's."""


class _IsolatedClient(openai.AsyncOpenAI):
    """Forgets what the SDK took from OPENAI_* variables, in the copies made by `with_options` too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("organization", "project", "admin_api_key", "webhook_secret"):
            setattr(self, name, options.get(name))
        self._custom_headers = options.get("default_headers") or {}


def sdk_client(target: Target, credentials: Credentials | None = None) -> openai.AsyncOpenAI:
    kind = openai.AsyncOpenAI if dialect_of(target.backend).openai_variables else _IsolatedClient
    return kind(
        api_key=credentials.key if isinstance(credentials, KeyFunction) else target.key or "not-needed",
        base_url=target.url,
        **_options(target, None),
    )


def cloud_client(
    endpoint: Endpoint, target: Target, sockets: httpx2.AsyncClient | None = None
) -> openai.AsyncOpenAI:
    """It may read AWS's files. Credentials are fetched with the first request."""
    function = endpoint.key_function or ((lambda: target.key or "") if target.key else None)
    token = partial(_token, KeyFunction(function), target.timeout) if function else None
    try:
        if endpoint.backend == "vertex":
            if not token:
                require("vertex", "requests", "google", "google.auth")
            provider = vertex(base_url=target.url, token_provider=token)
        else:
            if not token:
                require("bedrock", "botocore")
            provider = bedrock(
                region=endpoint.region,
                base_url=target.url if endpoint.base_url else openai.not_given,
                api_key=None,
                token_provider=token,
                profile=None if token else endpoint.profile,
            )
        return _IsolatedClient(provider=provider, **_options(target, sockets))
    except openai.OpenAIError as error:
        problem = str(error).replace("Pass `region` to `bedrock(...)`", "Set llm.region")
    profile = f" with the profile {endpoint.profile!r}" if endpoint.profile else ""
    raise ConfigError(f"The {endpoint.backend} backend cannot be used{profile}. {problem}")


async def _token(function: KeyFunction, timeout: float) -> str:
    try:
        return await fetched(function.source, function.key(), timeout)
    except (LLMError, ConfigError) as error:
        raise KeyFailure(error) from None


def http_client(local: bool, kept: int) -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_keepalive_connections=kept)
    return httpx2.AsyncClient(verify=trusted(), trust_env=not local, limits=limits)


def _options(target: Target, sockets: httpx2.AsyncClient | None) -> dict[str, Any]:
    return {
        "default_headers": target.headers,
        "default_query": target.query,
        "timeout": httpx2.Timeout(target.timeout, connect=min(CONNECT_TIMEOUT, target.timeout)),
        "max_retries": 0,
        # With no socket kept, it fits any event loop and needs no closing.
        "http_client": sockets or http_client(is_loopback(httpx2.URL(target.url).host), 0),
    }
