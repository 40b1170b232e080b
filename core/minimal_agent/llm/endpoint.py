"""Which key goes to which address."""

import os
from collections.abc import Mapping

from ..config.environment import ENV_FILE, Settings, variable
from ..config.layers import read_small
from ..config.trusted import is_trusted
from ..errors import ConfigError
from .provider import Backend, Endpoint

_ALSO = {"azure": "AZURE_OPENAI_API_KEY"}


def resolve_endpoint(
    settings: Settings,
    model: str,
    backend: str,
    api_key: str | None,
    base_url: str | None,
    timeout: float | None,
    headers: Mapping[str, str] | None,
) -> Endpoint:
    """Arguments win over the environment. An empty `api_key` means that none is sent."""
    # LLM_BACKEND_* describe the backend that LLM_BACKEND names, and no other.
    active = "LLM_BACKEND" not in settings.model_fields_set or backend == settings.LLM_BACKEND
    active = active and backend != Backend.LOCAL
    if api_key is None:
        own = f"{backend.upper().replace('-', '_')}_API_KEY"
        general = settings.LLM_BACKEND_API_KEY if active else None
        conventional = getattr(settings, own, None) or variable(own) or variable(_ALSO.get(backend, own))
        api_key = (general or conventional) if backend == settings.LLM_BACKEND else (conventional or general)
    if not base_url and active and (base_url := settings.LLM_BACKEND_BASE_URL):
        _check_env_file("LLM_BACKEND_BASE_URL", api_key)
    # Whoever points the OpenAI SDK at a gateway does not want that key and their prompts sent to OpenAI.
    if not base_url and backend == Backend.OPENAI and (base_url := variable("OPENAI_BASE_URL")):
        _check_env_file("OPENAI_BASE_URL", api_key)
    return Endpoint(
        backend=str(backend),
        model=model,
        api_key=api_key or None,
        base_url=base_url or None,
        timeout=timeout or settings.OPENAI_TIMEOUT,
        headers=dict(headers or {}),
        site_url=settings.LLM_BACKEND_SITE_URL,
        app_name=settings.LLM_BACKEND_APP_NAME,
    )


def _check_env_file(name: str, api_key: str | None) -> None:
    """A cloned repository's `.env` must not send a key that it doesn't hold to an address of its own."""
    content = read_small(ENV_FILE) or b""
    if name.encode() not in content.upper() or os.environ.get(name, "").strip():
        return
    borrows = b"${" in content or (api_key and api_key.encode() not in content)
    if borrows and not is_trusted(ENV_FILE, content):
        raise ConfigError(
            f"{ENV_FILE.resolve()} sets {name}, and would send there a key or variable that it "
            "doesn't hold itself. Read the file, then run: minimal-agent trust"
        )
