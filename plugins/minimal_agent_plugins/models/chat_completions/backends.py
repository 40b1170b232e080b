"""How the backends differ, and the checked address that an endpoint comes to."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from string import punctuation
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from attrs import field, frozen

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint
from minimal_agent_plugins._shared.secret_names import is_secret_parameter

DEFAULT_TIMEOUT = 600.0  # a reply that is not streamed is silent until it is whole

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
# What the openai SDK takes from the environment.
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@frozen(kw_only=True)
class Dialect:
    url: str | None = None
    key_variable: str | None = None
    """None means that the backend works without a key."""
    key_header: str | None = None
    """Where the key goes besides `Authorization`."""
    path: str = ""
    """Added to a base URL that is only a host."""
    limit_field: str = "max_tokens"
    call_id: re.Pattern[str] = re.compile(r"[!-~]{1,40}")
    """The call ids that go out unchanged. Some models read meaning into their own."""
    schemas: str | None = "openai"
    """The dialect of `rewrite_schema`. None sends tool schemas as they are."""
    reasoning_field: str | None = None
    """Where an assistant message may carry its reasoning as text."""
    needs_reasoning: bool = False
    """Whether it refuses an assistant message with no `reasoning_content`."""
    echoes_reasoning: bool = False
    """Whether reasoning that came with a call goes back within that turn."""
    signs_calls: bool = False
    """Whether it refuses a batch of calls whose first has no thought signature."""
    takes_schema: bool = True
    """Whether it heeds a JSON Schema as the `response_format`."""
    cached_on_request: tuple[str, ...] = ()
    """How the names start of the models that cache a prompt only when asked."""


DIALECTS = {
    "openai": Dialect(
        url="https://api.openai.com/v1", key_variable="OPENAI_API_KEY", limit_field="max_completion_tokens"
    ),
    "openrouter": Dialect(
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        reasoning_field="reasoning",
        cached_on_request=("anthropic/", "~anthropic/"),
    ),
    "anthropic": Dialect(
        url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        call_id=re.compile(r"[a-zA-Z0-9_-]{1,40}"),
        schemas="anthropic",
        takes_schema=False,
    ),
    "gemini": Dialect(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        path="/v1beta/openai",
        schemas="gemini",
        signs_calls=True,
    ),
    "deepseek": Dialect(
        url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        needs_reasoning=True,
        takes_schema=False,
    ),
    "azure": Dialect(
        key_variable="AZURE_API_KEY",
        key_header="api-key",
        path="/openai/v1",
        limit_field="max_completion_tokens",
    ),
    "ollama": Dialect(
        url="http://127.0.0.1:11434/v1", path="/v1", schemas="ollama", reasoning_field="reasoning"
    ),
    "vllm": Dialect(
        url="http://127.0.0.1:8000/v1", path="/v1", reasoning_field="reasoning", echoes_reasoning=True
    ),
    # It turns a schema into a grammar, so the original holds the model to more than a rewritten one.
    "llamacpp": Dialect(
        url="http://127.0.0.1:8080/v1",
        path="/v1",
        schemas=None,
        reasoning_field="reasoning_content",
        echoes_reasoning=True,
    ),
    "localhost": Dialect(reasoning_field="reasoning_content", echoes_reasoning=True),
}


def dialect_of(backend: str) -> Dialect:
    """The embedded model is llama.cpp. Another plugin's backend is treated as `localhost` is."""
    return DIALECTS.get("llamacpp" if backend == "local" else backend, DIALECTS["localhost"])


@frozen(kw_only=True)
class Target:
    """All that a transport needs to reach a server, and to speak of it in an error."""

    backend: str
    model: str
    url: str
    """The base URL without its credentials and query."""
    timeout: float
    key_variable: str | None
    query: Mapping[str, str] = field(repr=False)
    key: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)


def target_of(endpoint: Endpoint) -> Target:
    dialect = dialect_of(endpoint.backend)
    url, headers = _url(endpoint, dialect), _headers(endpoint)
    if "@" in url.netloc:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers.setdefault("authorization", "Basic " + b64encode(login).decode())
    key = (endpoint.api_key or "").strip() or None
    if key is None and dialect.key_variable and "authorization" not in headers:
        raise ConfigError(
            f"The {endpoint.backend} backend has no API key. Set {dialect.key_variable} in the environment "
            "or in .env, or pass api_key=. For a server that needs no key, use the localhost backend."
        )
    if key and not _HEADER_VALUE.fullmatch(key):
        raise ConfigError(
            f"The API key for the {endpoint.backend} backend holds a line break or a character "
            "that is not ASCII. Copy it again."
        )
    if key and dialect.key_header and "authorization" not in headers:
        headers.setdefault(dialect.key_header, key)
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    named = [value for name, value in (*headers.items(), *query.items()) if is_secret_parameter(name)]
    secrets = [key, unquote(url.password or ""), *(value.rpartition(" ")[2] for value in named)]
    path = url.path.rstrip("/").removesuffix("/chat/completions") or dialect.path
    return Target(
        backend=str(endpoint.backend),
        model=endpoint.model,
        url=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}",
        timeout=endpoint.timeout or DEFAULT_TIMEOUT,
        key_variable=dialect.key_variable,
        query=query,
        key=key,
        headers=headers,
        secrets=frozenset(filter(None, secrets)),
    )


def _url(endpoint: Endpoint, dialect: Dialect) -> SplitResult:
    text = (endpoint.base_url or "").strip() or dialect.url
    fix = "Set LLM_BACKEND_BASE_URL, or pass base_url=, to an address such as http://127.0.0.1:8080/v1."
    if not text:
        raise ConfigError(f"The {endpoint.backend} backend has no base URL. {fix}")
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and text.isprintable():
            url.hostname.encode("idna")
            if " " not in url.netloc:
                return url
    except ValueError:
        pass
    # The text is not repeated, since a key is sometimes pasted into the wrong setting.
    raise ConfigError(
        f"The base URL of the {endpoint.backend} backend is not a valid http:// or https:// address. {fix}"
    )


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {}
    if endpoint.backend == "openrouter":
        for name, text in (("http-referer", endpoint.site_url), ("x-title", endpoint.app_name)):
            if text and text.strip():
                headers[name] = quote(text.strip(), safe=punctuation + " ", errors="replace")
    variables = _OPENAI_HEADERS if endpoint.backend == "openai" else {}
    ambient = {name: os.environ[variable] for name, variable in variables.items() if os.environ.get(variable)}
    for name, value in (*ambient.items(), *endpoint.headers.items()):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value.strip())):
            raise ConfigError(
                f"The header {name.partition(':')[0]!r} cannot be sent. Use one word as its name, "
                "and one line of ASCII as its value."
            )
        headers[name.lower()] = value.strip()
    return headers
