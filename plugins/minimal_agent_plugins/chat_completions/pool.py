"""The sockets that every connection on an event loop shares."""

import ipaddress
import ssl
from contextlib import aclosing
from functools import lru_cache, partial
from typing import Any
from urllib.request import getproxies

import httpx2
import openai
from attrs import define, field

from minimal_agent import ConfigError
from minimal_agent.plugins import PerLoop, off_loop

MAX_ERROR_BYTES = 1 << 16


class SharedPool(httpx2.AsyncClient):
    """Sends through the running loop's pool. It owns no socket, so it fits any loop and needs no closing."""

    def __init__(self) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport())

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        pool = await _pool_for(request.url.scheme, request.url.host).get()
        response = await pool.send(request, **options)
        return response if response.is_success or response.is_closed else await _cut_short(response)


async def _cut_short(response: httpx2.Response) -> httpx2.Response:
    """The SDK would read an error's body however long it is, and lose the status if the body broke off."""
    body = bytearray()
    try:
        async with aclosing(response.aiter_bytes()) as blocks:
            async for block in blocks:
                body += block
                if len(body) >= MAX_ERROR_BYTES:
                    break
    except httpx2.RequestError:
        pass
    response.headers.pop("content-encoding", None)
    return httpx2.Response(
        response.status_code, headers=response.headers, content=bytes(body), request=response.request
    )


class _NoSocks(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        raise ConfigError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY names a SOCKS proxy, which is not supported. "
            f"Set {request.url.scheme.upper()}_PROXY to an HTTP proxy, or list the host in NO_PROXY."
        )


def _socks_routes() -> dict[str, httpx2.AsyncBaseTransport]:
    """aiohttp would speak HTTP to a SOCKS proxy, and report only that it hung up."""
    proxies = getproxies()
    if "*" in proxies.get("no", "").replace(" ", "").split(","):
        return {}
    schemes = ("http", "https", "all")
    return {f"{name}://": _NoSocks() for name in schemes if proxies.get(name, "").startswith("socks")}


def _client(remote: bool, tls: bool) -> httpx2.AsyncClient:
    try:
        # Loading the trusted certificates is slow, and plain HTTP on loopback has no use for them.
        trust = httpx2.create_ssl_context() if tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise ConfigError(
            f"The trusted certificates cannot be loaded ({error}). Correct or unset SSL_CERT_FILE."
        ) from None
    try:
        return openai.DefaultAioHttpClient(
            verify=trust,
            trust_env=remote,
            mounts=_socks_routes() if remote else None,
            # A redirect would carry the prompt, and any key in a custom header, to another host.
            follow_redirects=False,
            # To aiohttp 0 is no limit, while None would be its default of 100.
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=30),
        )
    except (ValueError, httpx2.InvalidURL):
        raise ConfigError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a proxy's address. Use the form http://host:port."
        ) from None


@define
class _Pool:
    remote: bool
    tls: bool
    _client: httpx2.AsyncClient = field(init=False)

    async def __aenter__(self) -> httpx2.AsyncClient:
        self._client = await off_loop(_client, self.remote, self.tls)
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()


_REMOTE = PerLoop(partial(_Pool, remote=True, tls=True))
_LOOPBACK = PerLoop(partial(_Pool, remote=False, tls=False))
_LOOPBACK_TLS = PerLoop(partial(_Pool, remote=False, tls=True))


@lru_cache(maxsize=256)
def _pool_for(scheme: str, host: str) -> PerLoop[httpx2.AsyncClient]:
    try:
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        here = address.is_loopback or address.is_unspecified
    except ValueError:
        here = host.rstrip(".").rpartition(".")[2] == "localhost"
    if not here:
        return _REMOTE
    return _LOOPBACK_TLS if scheme == "https" else _LOOPBACK
