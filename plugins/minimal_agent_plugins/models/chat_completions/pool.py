"""The sockets that every connection on an event loop shares, and the way to each host."""

import ipaddress
import os
import ssl
import sys
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from minimal_agent import ConfigError
from minimal_agent.plugins import PerLoop, off_loop

_VARIABLES = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
_READ_BUFFER = 1 << 14
"""While aiohttp holds less than this, it asks the socket for more after each chunk that is read."""


class Pool:
    async def __aenter__(self) -> Self:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=30)
        self.session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=_READ_BUFFER
        )
        self._routes: dict[URL, PerLoop[dict[str, Any]]] = {}
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def route(self, origin: URL) -> dict[str, Any]:
        """What a request to it needs besides its own content."""
        if origin not in self._routes:
            self._routes[origin] = PerLoop(lambda: _finding_route(origin))
        return await self._routes[origin].get()


POOL = PerLoop(Pool)


@asynccontextmanager
async def _finding_route(origin: URL) -> AsyncIterator[dict[str, Any]]:
    yield await off_loop(_route, origin)


def _route(origin: URL) -> dict[str, Any]:
    proxy = _proxy(origin)
    options: dict[str, Any] = {}
    if "https" in (origin.scheme, proxy and proxy.scheme) and not _default_trust_serves():
        options["ssl"] = trusted()
    if proxy:
        # Apart from its address, which errors quote.
        options["proxy"] = proxy.with_user(None)
        if proxy.user:
            login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
            where = "proxy_headers" if origin.scheme == "https" else "headers"
            options[where] = {"proxy-authorization": f"Basic {login}"}
    return options


def _default_trust_serves() -> bool:
    """Whether the context that aiohttp made at import has what `trusted()` would load again."""
    chosen = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return sys.platform == "linux" and not chosen and bool(ssl.get_default_verify_paths().cafile)


def trusted() -> ssl.SSLContext:
    """A TLS context with the certificates that the user trusts."""
    from httpx2 import create_ssl_context

    try:
        return create_ssl_context()
    except OSError as error:
        raise ConfigError(
            f"The trusted certificates cannot be loaded ({error}). Correct or unset SSL_CERT_FILE."
        ) from None


def _proxy(origin: URL) -> URL | None:
    proxies = getproxies()
    text = proxies.get(origin.scheme) or proxies.get("all")
    if not text or is_loopback(origin.host or "") or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    if "*" in proxies.get("no", "").replace(" ", "").split(","):  # urllib knows it only when it is alone
        return None
    if text.startswith("socks"):  # aiohttp would speak HTTP to it, and report only that it hung up
        raise ConfigError(
            f"{_VARIABLES} names a SOCKS proxy, which is not supported. "
            f"Set {origin.scheme.upper()}_PROXY to an HTTP proxy, or list the host in NO_PROXY."
        )
    with suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise ConfigError(f"{_VARIABLES} is not a proxy's address. Use the form http://host:port.")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
