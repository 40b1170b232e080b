"""The checked address that an endpoint comes to."""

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
from minimal_agent_plugins.models.vendors import Dialect, dialect_of

DEFAULT_TIMEOUT = 600.0  # a reply that is not streamed is silent until it is whole

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")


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
    secrets: set[str] = field(repr=False)
    """Credentials join it as they are fetched."""


def target_of(endpoint: Endpoint) -> Target:
    dialect = dialect_of(endpoint.backend)
    url, headers = _url(endpoint, dialect), _headers(endpoint, dialect)
    if "@" in url.netloc:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers.setdefault("authorization", "Basic " + b64encode(login).decode())
    key = (endpoint.api_key or "").strip() or None
    fetched = endpoint.key_function or endpoint.client or endpoint.auth
    if key is None and dialect.key_variable and "authorization" not in headers and not fetched:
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
    # Any header of the user's may be a gateway's key. A short value would mask ordinary words.
    given = [value.strip() for name, value in endpoint.headers.items() if name.lower() != "anthropic-beta"]
    secrets += [value for value in given if len(value) >= 8]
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
        secrets=set(filter(None, secrets)),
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


def _headers(endpoint: Endpoint, dialect: Dialect) -> dict[str, str]:
    headers = {}
    if dialect.names_app:
        for name, text in (("http-referer", endpoint.site_url), ("x-title", endpoint.app_name)):
            if text and text.strip():
                headers[name] = quote(text.strip(), safe=punctuation + " ", errors="replace")
    variables = dialect.header_variables
    ambient = {name: os.environ[variable] for name, variable in variables.items() if os.environ.get(variable)}
    for name, value in (*ambient.items(), *endpoint.headers.items()):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value.strip())):
            raise ConfigError(
                f"The header {name.partition(':')[0]!r} cannot be sent. Use one word as its name, "
                "and one line of ASCII as its value."
            )
        headers[name.lower()] = value.strip()
    return headers
