"""HTTP with checked addresses, verified TLS and a cap on what is read."""

import gzip
import io
import os
import socket
import ssl
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.client import responses

import aiohttp
from aiohttp.abc import ResolveResult
from attrs import frozen
from yarl import URL

from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .addresses import Networks, allowed_among, host_of, literal, parse
from .config import WebConfig

MAX_BYTES = 10 * 1024**2
MAX_REDIRECTS = 10
_TOO_LARGE = f"The response is over the limit of {MAX_BYTES // 1024**2} MiB."
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; minimal-agent)", "Accept-Encoding": "gzip"}


@frozen
class Download:
    url: URL
    content_type: str
    body: bytes


class _CheckedResolver(aiohttp.ThreadedResolver):
    """The connector dials only what this returns, so no second look-up can swap the address."""

    def __init__(self, opted_in: Networks) -> None:
        super().__init__()
        self._opted_in = opted_in

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        allowed = allowed_among(host, [each["host"] for each in found], self._opted_in) if found else []
        return [each for each in found if each["host"] in allowed]


async def get(url: URL, config: WebConfig) -> Download | URL:
    """The response, or the target of a redirect that the permission for `url` does not cover."""
    host, resolver = host_of(url), _CheckedResolver(config.allow_private)
    if literal(host):
        allowed_among(host, [host], config.allow_private)
    async with connect(host, config, None if config.proxy else resolver) as http:
        for _ in range(MAX_REDIRECTS + 1):
            if config.proxy:
                # Behind a proxy, public names often don't resolve at all.
                with suppress(socket.gaierror):
                    await resolver.resolve(host)
            async with http.get(url, allow_redirects=False) as response:
                location = response.headers.get("Location")
                if response.status not in (301, 302, 303, 307, 308) or not location:
                    require_success(host, response.status)
                    return Download(url, response.headers.get("Content-Type", ""), await read(response))
            try:
                target = parse(str(url.join(URL(location))))
            except (ToolError, ValueError):
                raise ToolError(f"{host} redirects to something that is not a plain web address.") from None
            if host_of(target) != host or (url.scheme, target.scheme) == ("https", "http"):
                return target
            url = target
    raise ToolError(f"{host} redirected more than {MAX_REDIRECTS} times.")


@asynccontextmanager
async def connect(
    host: str, config: WebConfig, resolver: _CheckedResolver | None = None
) -> AsyncIterator[aiohttp.ClientSession]:
    """Errors aren't fenced as results are, so they quote nothing that the server sent."""
    tls = await off_loop(_tls, config)
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, resolver=resolver, use_dns_cache=False, force_close=True),
            proxy=str(config.proxy) if config.proxy else None,
            headers=_HEADERS,
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            max_field_size=65536,
        ) as http:
            yield http
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it is not valid")
        raise ToolError(
            f"The certificate of {host} was refused: {cause}. "
            "For a private authority, the user can set web.ca_bundle."
        ) from None
    except aiohttp.ClientHttpProxyError as error:
        raise ToolError(f"The proxy refused to connect to {host}: HTTP {error.status}.") from None
    except aiohttp.ClientConnectorError as error:
        unused = not config.proxy and any(
            name.lower() in ("https_proxy", "http_proxy") for name in os.environ
        )
        hint = " If this network needs a proxy, the user can set web.proxy." if unused else ""
        raise ToolError(
            f"Could not connect to {error.host}: {error.strerror or 'no answer'}.{hint}"
        ) from None
    except aiohttp.ClientError as error:
        raise ToolError(
            f"The response of {host} was cut short or malformed ({type(error).__name__})."
        ) from None


def _tls(config: WebConfig) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if config.ca_bundle:
        try:
            context.load_verify_locations(config.ca_bundle.expanduser())
        except OSError as error:
            raise ToolError(
                f"web.ca_bundle: {config.ca_bundle} is not a readable PEM file: {error}"
            ) from None
    return context


def require_success(host: str, status: int, advice: str = "") -> None:
    if not 200 <= status < 300:
        raise ToolError(f"{host} answered HTTP {status} {responses.get(status, '')}".strip() + f".{advice}")


async def read(response: aiohttp.ClientResponse) -> bytes:
    if (response.content_length or 0) > MAX_BYTES:
        raise ToolError(_TOO_LARGE)
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_BYTES:
            raise ToolError(_TOO_LARGE)
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("gzip", "x-gzip"):
        return await off_loop(_unzip, body)
    if encoding not in ("", "identity"):
        raise ToolError("The response is compressed in a way that was not asked for. Only gzip is read.")
    return bytes(body)


def _unzip(packed: bytes) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise ToolError("The response's gzip data is damaged.") from None
    if len(body) > MAX_BYTES:
        raise ToolError(_TOO_LARGE)
    return body
