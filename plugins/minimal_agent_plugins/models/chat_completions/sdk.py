"""The openai SDK's client for the same endpoint, which only `llm.raw` needs."""

from typing import Any

import httpx2
import openai

from .backends import Target
from .pool import is_loopback, trusted


class _IsolatedClient(openai.AsyncOpenAI):
    """Forgets what the SDK took from OPENAI_* variables, in the copies made by `with_options` too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("organization", "project", "admin_api_key", "webhook_secret"):
            setattr(self, name, options.get(name))
        self._custom_headers = options.get("default_headers") or {}


def sdk_client(target: Target) -> openai.AsyncOpenAI:
    kind = openai.AsyncOpenAI if target.backend == "openai" else _IsolatedClient
    return kind(
        api_key=target.key or "not-needed",
        base_url=target.url,
        default_headers=target.headers,
        default_query=target.query,
        timeout=target.timeout,
        max_retries=0,
        http_client=httpx2.AsyncClient(
            verify=trusted(),
            trust_env=not is_loopback(httpx2.URL(target.url).host),
            # With no socket kept, it fits any event loop and needs no closing.
            limits=httpx2.Limits(max_keepalive_connections=0),
        ),
    )
