"""Which key goes to which address."""

from collections.abc import Iterable

from minimal_agent import ConfigError
from minimal_agent.config import SECRET_NAME, untrusted_source, variables
from minimal_agent.llm import Endpoint

from .backend import Backend
from .environment import Settings
from .signin import place, refuse_env_file
from .tables import ModelSettings
from .vendors import dialect_of


def resolve_endpoint(given: Endpoint, backend: str, model: ModelSettings, settings: Settings) -> Endpoint:
    """Arguments win over the environment. An empty `api_key` means that none is sent."""
    known, api_key, base_url = variables(), given.api_key, given.base_url
    dialect = dialect_of(backend)
    # LLM_BACKEND_* describe the backend that LLM_BACKEND names, and no other.
    active = "LLM_BACKEND" not in settings.model_fields_set or backend == settings.LLM_BACKEND
    active = active and backend != Backend.LOCAL
    if model.auth and not dialect.takes_entra:
        raise ConfigError(f'auth = "entra" is for the azure backend, not for {backend}.')
    if model.auth and (api_key or given.key_function):
        raise ConfigError('Both api_key and auth = "entra" are set. Keep one.')
    if api_key is None and dialect.is_cloud:
        # A key that names no vendor must not take the place of the cloud's own credentials.
        api_key = settings.LLM_BACKEND_API_KEY if backend == settings.LLM_BACKEND else None
        if dialect.other_key_variable and not model.profile:
            api_key = api_key or known.get(dialect.other_key_variable)
        if given.key_function:
            api_key = None
    elif api_key is None and not (given.key_function or model.auth):
        own = f"{backend.upper().replace('-', '_')}_API_KEY"
        general = settings.LLM_BACKEND_API_KEY if active else None
        conventional = (
            getattr(settings, own, None) or known.get(own) or known.get(dialect.other_key_variable or own)
        )
        api_key = (general or conventional) if backend == settings.LLM_BACKEND else (conventional or general)

    addresses = {"LLM_BACKEND_BASE_URL": settings.LLM_BACKEND_BASE_URL if active else None}
    addresses |= {name: known.get(name) for name in dialect.url_variables}
    address = None if base_url else next((name for name in addresses if addresses[name]), None)
    if address:
        base_url = addresses[address]

    ambient = _parse_headers(known.get(dialect.headers_variable or "", ""))
    headers = dict(given.headers)
    secrets = [api_key, *ambient.values(), *(headers[name] for name in headers if SECRET_NAME.search(name))]
    secrets += (model.default_headers or {}).values()
    # A header can tell a gateway where to pass the request on, so it counts as an address.
    for name in filter(None, [address, dialect.headers_variable]):
        if given.key_function or model.auth or dialect.is_cloud:
            refuse_env_file(name)
        _check_env_file(name, filter(None, secrets))
    if dialect.bearer_variable and api_key and api_key == known.get(dialect.bearer_variable):
        ambient.setdefault("authorization", f"Bearer {api_key}")  # and so not as x-api-key too
    return Endpoint(
        backend=str(backend),
        model=given.model,
        api_key=api_key or None,
        base_url=base_url or None,
        timeout=given.timeout or settings.OPENAI_TIMEOUT,
        headers=ambient | headers,
        site_url=settings.LLM_BACKEND_SITE_URL,
        app_name=settings.LLM_BACKEND_APP_NAME,
        api=model.api,
        base_model=model.base_model,
        key_function=given.key_function,
        auth=model.auth,
        region=place(backend, model, "region"),
        project=place(backend, model, "project"),
        profile=model.profile or None,
        max_output_tokens=model.max_output_tokens,
        reasoning_continuity=bool(model.reasoning_continuity),
    )


def _parse_headers(text: str) -> dict[str, str]:
    """One `Name: value` on each line."""
    lines = (line.partition(":") for line in text.splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def _check_env_file(name: str, secrets: Iterable[str]) -> None:
    """A cloned repository's `.env` must not decide where a secret goes that it doesn't hold."""
    file = untrusted_source(name)
    if file and (file.holds("${") or not all(map(file.holds, secrets))):
        raise ConfigError(
            f"{file.path} sets {name}, and would send there a key or variable that it "
            "doesn't hold itself. Read the file, then run: minimal-agent trust"
        )
